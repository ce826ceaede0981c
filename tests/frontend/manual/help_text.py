"""What the built program's --help says, against which the manual page and the completions are checked."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from pathlib import Path

SKIDLESS = Path(os.environ["SKIDLESS"])
SHARE = SKIDLESS.parent.parent / "share"


@functools.cache
def output(*words: str) -> str:
    return subprocess.run([str(SKIDLESS), *words], check=True, capture_output=True, text=True).stdout


def section(title: str, *command: str) -> str:
    return output(*command, "--help").partition(f"\n{title}:\n")[2].partition("\n\n")[0]


def commands() -> list[str]:
    names = re.findall(r"^  (\w+)", section("Subcommands"), re.MULTILINE)
    assert "stat" in names
    return names


def nested_commands(command: str) -> list[str]:
    choices = re.search(r"^  [A-Z]+ ([a-z|]+)\s", section("Positionals", command), re.MULTILINE)
    return choices[1].split("|") if choices else []


def long_options(command: str) -> list[str]:
    names = re.findall(r"^  (?:-\w,)?(--[\w-]+)", section("Options", command), re.MULTILINE)
    assert "--help" in names
    return names


def examples(*command: str) -> list[str]:
    return re.findall(r"^  (skidless .*)", section("Examples", *command), re.MULTILINE)


def events() -> list[str]:
    return re.findall(r"^[\w-]+", output("list"), re.MULTILINE)


def environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": f"{SKIDLESS.parent}:/usr/bin:/bin", "TERM": "dumb"}
