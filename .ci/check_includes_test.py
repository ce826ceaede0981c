"""Runs check_includes.py on small trees, to show that it fails when it should."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = Path(__file__).with_name("check_includes.py")
LIBRARIES = {
    "base": "skidless_library()",
    "common/counts": "skidless_library()",
    "runtime/x86": "skidless_library(\n  USES common/counts  # not runtime/guest\n  LINKS runtime/guest)",
    "runtime/guest": "skidless_library(COLD USES runtime/x86)",
    "frontend/cli": "skidless_library(USES common/counts EXCEPT main.cpp)\nadd_executable(skidless main.cpp)",
}


def check(file: str, text: str) -> tuple[int, str]:
    """Returns the checker's status and complaints for LIBRARIES with one more file."""
    files = {f"{directory}/CMakeLists.txt": call for directory, call in LIBRARIES.items()}
    files |= {f"{directory}/a.h": "" for directory in LIBRARIES}
    files[file] = text
    with tempfile.TemporaryDirectory() as directory:
        src = Path(directory).resolve()
        for name, content in files.items():
            (src / name).parent.mkdir(parents=True, exist_ok=True)
            (src / name).write_text(content)
        result = subprocess.run([sys.executable, CHECKER, src], capture_output=True, text=True, check=False)
        return result.returncode, result.stderr


class CheckIncludes(unittest.TestCase):
    def assert_refused(self, file: str, text: str, complaint: str) -> None:
        status, complaints = check(file, text)
        self.assertEqual(status, 1)
        self.assertIn(complaint, complaints)

    def test_allows_itself_base_the_system_and_what_it_uses(self) -> None:
        text = '#include "runtime/x86/a.h"\n#include "base/a.h"\n#include <vector>\n#include "common/counts/a.h"\n'
        self.assertEqual(check("runtime/x86/a.cpp", text), (0, ""))

    def test_names_the_line_that_includes_another_library(self) -> None:
        self.assert_refused("runtime/x86/a.cpp", '\n#include "runtime/guest/a.h"',
                            "runtime/x86/a.cpp:2: runtime/x86 includes runtime/guest")

    def test_uses_is_not_transitive(self) -> None:
        self.assert_refused("runtime/guest/b.h", '#include "common/counts/a.h"', "includes common/counts")

    def test_sees_through_other_spellings(self) -> None:
        for include in ('#include "../guest/a.h"', "#  include <runtime/guest/a.h>"):
            with self.subTest(include):
                self.assert_refused("runtime/x86/a.S", include, "runtime/x86 includes runtime/guest")

    def test_a_plain_subdirectory_belongs_to_its_library(self) -> None:
        self.assert_refused("runtime/x86/detail/a.cpp", '#include "runtime/guest/a.h"', "runtime/x86 includes")

    def test_refuses_a_file_outside_every_library(self) -> None:
        self.assert_refused("runtime/shared.h", "", "runtime/shared.h: is in no library")

    def test_keeps_the_executables_apart(self) -> None:
        for library in "frontend/cli", "common/counts":
            with self.subTest(library):
                self.assert_refused(f"{library}/CMakeLists.txt", "skidless_library(USES runtime/x86)",
                                    f"{library}: uses runtime/x86")

    def test_keeps_errno_out_of_the_runtime_alone(self) -> None:
        self.assert_refused("runtime/x86/a.cpp", "return -errno;", "a.cpp:1: the runtime must not use errno")
        self.assertEqual(check("runtime/x86/a.cpp", 'f("errno");  // or errno'), (0, ""))
        self.assertEqual(check("frontend/cli/a.cpp", "return -errno;"), (0, ""))


if __name__ == "__main__":
    unittest.main()
