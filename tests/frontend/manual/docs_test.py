"""The tutorial's commands print what it shows, and the docs' links and source paths lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
GUIDE = ROOT / "docs" / "guide"
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SOURCE_PATH = re.compile(r"`((?:src|tests|bench|base|common|runtime|frontend|\.ci)/[\w./-]*)`")


def comparable(line: str) -> str:
    """Counts, shares and the widths of columns depend on the compiler and the C library."""
    return " ".join(re.sub(r"\d+([,.]\d+)+", "N", line).split())


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Tutorial(unittest.TestCase):
    def check(self, command: str, rest: list[str], directory: str) -> None:
        typed = [line.removeprefix("(gdb) ") for line in rest if line.startswith("(gdb) ")]
        if typed:
            command += " -- -nx -batch" + "".join(f" -ex {shlex.quote(line)}" for line in typed)
        path = f"{Path(os.environ['SKIDLESS']).parent}:{os.environ['PATH']}"
        done = subprocess.run(["bash", "-c", command], cwd=directory, env={**os.environ, "PATH": path}, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}")
        printed = map(comparable, done.stdout.splitlines())
        for line in rest:
            if line != "..." and not line.startswith("(gdb) "):
                self.assertTrue(comparable(line) in printed, f"{command}\nlacks: {line}\n{done.stdout}")

    def test_commands_print_what_is_shown(self) -> None:
        blocks = CODE_BLOCK.findall((GUIDE / "tutorial.md").read_text())
        sessions = "".join(text for kind, text in blocks if kind == "console")
        with tempfile.TemporaryDirectory() as directory:
            shutil.copy(GUIDE / "primes.c", directory)
            for step in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]:
                command, *rest = step.splitlines()
                self.check(command, rest, directory)
            self.assertIn("is_prime", Path(directory, "primes.svg").read_text())


class References(unittest.TestCase):
    def test_links(self) -> None:
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
                with self.subTest(page=page.name, link=f"{target}#{anchor}"):
                    linked = page.parent / target if target else page
                    self.assertTrue(linked.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(linked))

    def test_source_paths(self) -> None:
        for page in PAGES:
            for path in SOURCE_PATH.findall(prose_of(page)):
                with self.subTest(page=page.name, path=path):
                    self.assertTrue((ROOT / path).exists() or (ROOT / "src" / path).exists())


if __name__ == "__main__":
    unittest.main()
