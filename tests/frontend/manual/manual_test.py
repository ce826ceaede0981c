"""Every command has examples that work, and the manual page has all that the help has."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import help_text

# What the examples take for granted.
PREPARATION = """
skidless stat --json -o old.json -- true && cp old.json new.json && cp /bin/true flaky-test &&
skidless record -- true && skidless record -o my-trace -- true
"""


def shell(line: str, directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["sh", "-c", line],
        cwd=directory,
        env=help_text.environment(directory),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=200,
    )


class Examples(unittest.TestCase):
    def test_every_command_and_nested_command_has_one(self) -> None:
        for command in help_text.commands():
            for words in [[command], *([command, nested] for nested in help_text.nested_commands(command))]:
                with self.subTest(words):
                    start = ["skidless", *words]
                    self.assertIn(start, [line.split()[: len(start)] for line in help_text.examples(*words)])
        self.assertIn("verify", help_text.nested_commands("trace"))

    def test_each_runs(self) -> None:
        lines = help_text.examples() + [line for name in help_text.commands() for line in help_text.examples(name)]
        for line in lines:
            with self.subTest(line), tempfile.TemporaryDirectory() as name:
                directory = Path(name)
                self.assertEqual(shell(PREPARATION, directory).returncode, 0)
                self.check_example(line, directory)

    def check_example(self, line: str, directory: Path) -> None:
        command = line.split()[1]
        # A server would wait, so it gets only as far as its trace.
        if command == "serve" or "-o my-trace" in line:
            shutil.rmtree(directory / "my-trace")
        if command == "hunt":
            line = line.replace(" -- ", " --seeds 1-4 -- ")
        if command == "dap":
            line += " </dev/null"
        if command == "report":
            line = f"skidless profile --exact -- ls && cp perf.data perf.data.old && {line}"
        done = shell(line, directory)
        if command == "serve":
            self.assertRegex(done.stderr, "^skidless: .*trace.*my-trace")
        else:
            self.assertIn(done.returncode, [0, 1] if "doctor" in line else [0], done.stderr)


class ManualPage(unittest.TestCase):
    def setUp(self) -> None:
        groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=80n", str(help_text.SHARE / "man/man1/skidless.1")]
        self.rendered = subprocess.run(groff, check=True, capture_output=True, encoding="utf-8")

    def test_renders_with_no_warning(self) -> None:
        self.assertEqual(self.rendered.stderr, "")
        self.assertNotRegex(self.rendered.stdout, "@[A-Z]+@")
        self.assertIn(help_text.output("--version").strip(), self.rendered.stdout)

    def test_has_every_option_example_and_event(self) -> None:
        for command in help_text.commands():
            after_heading = self.rendered.stdout.partition(f"\n   {command}\n")[2]
            text = " ".join(after_heading.split())
            for part in set(help_text.long_options(command) + help_text.examples(command)) - {"--help"}:
                self.assertIn(part, text)
        for event in help_text.events():
            self.assertRegex(self.rendered.stdout, rf"\n       {event}\b")


if __name__ == "__main__":
    unittest.main()
