"""Types into real shells, on a terminal, and looks at what the Tab key makes of the line."""

from __future__ import annotations

import os
import pty
import re
import select
import shlex
import signal
import tempfile
import unittest
from pathlib import Path

import help_text

# In each, Ctrl-T prints the line between marks and clears it.
BASH = f"""
source {shlex.quote(str(help_text.SHARE / "bash-completion/completions/skidless"))}
show() {{ printf '\\001%s\\002\\n' "$READLINE_LINE"; READLINE_LINE=; }}
bind -x '"\\C-t": show'
PS1=ready:
"""
BASH_COMPLETION = "source /usr/share/bash-completion/bash_completion"
ZSH = f"""
fpath=({shlex.quote(str(help_text.SHARE / "zsh/site-functions"))} $fpath)
autoload -U compinit && compinit -u -D
show() {{ printf '\\001%s\\002\\n' "$BUFFER"; BUFFER= }}
zle -N show && bindkey -e && bindkey '^T' show
PS1=ready:
"""

CASES = {
    "--vers": "--version",
    "trace ver": "trace verify",
    "trace info my-t": "trace info my-trace",
    "replay my-": "replay my-trace",
    "compare my-report.json my-r": "compare my-report.json my-report.json",
    "record --cpu po": "record --cpu portable",
    "run --freeze=on-o": "run --freeze=on-overflow",
    "stat -o my-r": "stat -o my-report.json",
    "stat -e calls,take": "stat -e calls,taken-branches",
    "stat --event=sysc": "stat --event=syscalls",
    "stat -e calls:u --per-t": "stat -e calls:u --per-thread",
    "stat -e calls:u -e take": "stat -e calls:u -e taken-branches",
    "stat -- unheard-": "stat -- unheard-of",
    "stat --json unheard-": "stat --json unheard-of",
    "run --skid 3 -- unheard-": "run --skid 3 -- unheard-of",
    "record -- unheard-of my-r": "record -- unheard-of my-report.json",
    # Our options end at the program.
    "stat -- unheard-of --per-t": "stat -- unheard-of --per-t",
    "stat unheard-of --per-t": "stat unheard-of --per-t",
}
# The program's own completion takes over.
NESTED_CASES = {"run -- skidless doctor --js": "run -- skidless doctor --json"}


def whole_word_cases() -> dict[str, str]:
    """Every command, option and event, less its last letter, wherever that leaves no doubt."""
    groups = {"": help_text.commands(), "stat -e ": help_text.events()}
    groups |= {f"{command} ": help_text.long_options(command) for command in help_text.commands()}
    known = re.findall(r"[\w-]+", help_text.output("list"))
    return {
        start + word[:-1]: start + word
        for start, words in groups.items()
        for word in words
        if not any(other != word and other.startswith(word[:-1]) for other in words + known)
    }


class Completion(unittest.TestCase):
    def start(self, command: list[str], settings: str) -> None:
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for directory in ["my-trace", "bin"]:
            (home / directory).mkdir()
        (home / "my-report.json").touch()
        (home / "bin/unheard-of").touch(0o755)
        (home / ".zshrc").write_text(settings)
        (home / ".bashrc").write_text(settings)
        environment = help_text.environment(home)
        environment["PATH"] += f":{home}/bin"
        shell, self.terminal = pty.fork()
        if shell == 0:
            try:
                os.chdir(home)
                os.execvpe(command[0], command, environment)
            finally:
                os._exit(127)
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(os.waitpid, shell, 0)
        self.addCleanup(os.kill, shell, signal.SIGKILL)
        self.read_until("ready:")

    def read_until(self, pattern: str) -> re.Match[str]:
        text = ""
        while not (found := re.search(pattern, text, re.DOTALL)):
            self.assertTrue(select.select([self.terminal], [], [], 100)[0], f"the shell is silent after {text!r}")
            text += os.read(self.terminal, 4096).decode(errors="replace")
        return found

    def check(self, cases: dict[str, str]) -> None:
        made = {}
        for typed in cases:
            os.write(self.terminal, f"skidless {typed}\t\x14".encode())
            made[typed] = self.read_until("\x01skidless (.*)\x02")[1].rstrip(" ,=/")
        self.assertEqual({typed: line for typed, line in made.items() if line != cases[typed]}, {})

    def test_bash(self) -> None:
        self.start(["bash", "-i"], BASH)
        self.check(CASES | whole_word_cases())

    def test_bash_with_bash_completion(self) -> None:
        self.start(["bash", "-i"], BASH_COMPLETION + BASH)
        self.check(CASES | NESTED_CASES)

    def test_zsh(self) -> None:
        self.start(["zsh", "--no-global-rcs", "-i"], ZSH)
        self.check(CASES | NESTED_CASES | whole_word_cases())


if __name__ == "__main__":
    unittest.main()
