"""Runs check_rooms.py on small trees, to show that it fails when it should."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = Path(__file__).with_name("check_rooms.py")
ROOMS = {
    "base": "skidless_room(base SOURCES a.cpp)",
    "counts": "skidless_room(counts SOURCES a.cpp)",
    "x86": "skidless_room(x86\n  USES counts  # not guest\n  LINKS guest\n  SOURCES a.cpp)",
    "guest": "skidless_room(guest SOURCES a.cpp USES x86)",
    "tools/serve": "skidless_room(serve USES guest SOURCES a.cpp)",
    "tools/record": "skidless_room(record USES guest SOURCES a.cpp)",
    "runtime": "skidless_room(runtime USES serve SOURCES a.cpp)\nadd_executable(skidless-runtime main.cpp)",
}


def check(file: str, text: str) -> tuple[int, str]:
    """Returns the checker's status and complaints for ROOMS with one more file."""
    files = {f"{folder}/CMakeLists.txt": call for folder, call in ROOMS.items()}
    files |= {f"{folder}/a.h": "" for folder in ROOMS}
    files[file] = text
    with tempfile.TemporaryDirectory() as folder:
        src = Path(folder).resolve()
        for name, content in files.items():
            (src / name).parent.mkdir(parents=True, exist_ok=True)
            (src / name).write_text(content)
        result = subprocess.run([sys.executable, CHECKER, src], capture_output=True, text=True, check=False)
        return result.returncode, result.stderr.replace(f"{src}/", "")


class CheckRooms(unittest.TestCase):
    def assert_refused(self, file: str, text: str, complaint: str) -> None:
        status, complaints = check(file, text)
        self.assertEqual(status, 1)
        self.assertIn(complaint, complaints)

    def test_allows_itself_base_the_system_and_what_it_uses(self) -> None:
        text = '#include "x86/a.h"\n#include "base/a.h"\n#include <vector>\n#include "counts/a.h"\n'
        self.assertEqual(check("x86/a.cpp", text), (0, ""))

    def test_names_the_line_that_includes_another_room(self) -> None:
        self.assert_refused("x86/a.cpp", '\n#include "guest/a.h"', "x86/a.cpp:2: x86 includes guest")

    def test_uses_is_not_transitive(self) -> None:
        self.assert_refused("guest/b.h", '#include "counts/a.h"', "guest includes counts")

    def test_sees_through_other_spellings(self) -> None:
        for include in ('#include "../guest/a.h"', "#  include <guest/a.h>", '#include "x86/../guest/a.h"'):
            with self.subTest(include):
                self.assert_refused("x86/a.S", include, "x86 includes guest")

    def test_keeps_nested_rooms_apart(self) -> None:
        self.assertEqual(check("runtime/main.cpp", '#include "tools/serve/a.h"'), (0, ""))
        self.assert_refused("runtime/main.cpp", '#include "tools/record/a.h"', "runtime includes record")
        self.assert_refused("tools/serve/a.cpp", '#include "tools/record/a.h"', "serve includes record")

    def test_a_plain_subfolder_belongs_to_its_room(self) -> None:
        self.assert_refused("x86/detail/a.cpp", '#include "guest/a.h"', "x86 includes guest")

    def test_refuses_a_file_outside_every_room(self) -> None:
        self.assert_refused("tools/shared.h", "", "tools/shared.h: is in no room")


if __name__ == "__main__":
    unittest.main()
