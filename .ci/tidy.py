#!/usr/bin/env python3
"""Runs clang-tidy on the C++ files that stdin names, one to a line.

Most of its time goes to walking the standard headers, again for each file. So the files of a directory
are checked together, as one that includes them all, wherever their private names do not clash.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"
MOST_FILES = 12
# The analyzer's default lets one function take many seconds.
ANALYZER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINITION = re.compile(
    r"^(?!TEST|INSTANTIATE|template|static_assert)[A-Za-z\[][^=({;\n]*?(\w+)(?: final)?(?: ?[=({;\[]| : )", re.MULTILINE
)
CLASH = re.compile(r"error: .*(redefinition|ambiguous|conflicts|overloaded|shadows).*\[clang-diagnostic-")
# clang cannot read what g++ has precompiled. Without it, a missing include shows too.
PRECOMPILED = re.compile(r' -Winvalid-pch -include ("[^"]*"|\S+)')
USING_DECLARATION = re.compile(r"^using (namespace )?[\w:]+;$", re.MULTILINE)


@dataclass
class Batch:
    directory: Path
    flags: list[str]
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def flags_by_file() -> dict[Path, list[str]]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = {Path(entry["file"]): shlex.split(PRECOMPILED.sub("", entry["command"])) for entry in entries}
    return {file: command[1 : command.index("-o")] for file, command in words.items()}


def private_names(file: Path) -> set[str]:
    private = USING_DECLARATION.sub("", "".join(PRIVATE_PART.findall(file.read_text())))
    return set(DEFINITION.findall(private))


def batches_of(files: list[Path]) -> list[Batch]:
    known = flags_by_file()
    batches: list[Batch] = []
    for file in files:
        # The tests compile some programs themselves.
        flags = known.get(file, ["-std=c++20"])
        names = private_names(file)
        fitting = (
            batch
            for batch in batches
            if (batch.directory, batch.flags) == (file.parent, flags)
            and len(batch.files) < MOST_FILES
            and not batch.names & names
        )
        if (batch := next(fitting, None)) is None:
            batches.append(batch := Batch(file.parent, flags))
        batch.files.append(file)
        batch.names |= names
    return sorted(batches, key=lambda batch: -len(batch.files))


def tidy(files: list[Path], batch: Batch) -> str:
    """Returns the findings."""
    config = next(path for directory in files[0].parents if (path := directory / ".clang-tidy").exists())
    # The analyzer looks into included sources only under this name.
    with tempfile.NamedTemporaryFile("w", prefix="UnifiedSource", suffix=".cpp", dir=BUILD) as unified:
        unified.write("".join(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in files))
        unified.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={config}", unified.name, "--", *batch.flags, *ANALYZER]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    # Two of them clash after all.
    if len(files) > 1 and CLASH.search(done.stdout):
        return tidy(files[::2], batch) + tidy(files[1::2], batch)
    return done.stdout or done.stderr or f"{files[0]}: clang-tidy ended with {done.returncode}\n"


def main() -> int:
    batches = batches_of([Path(line) for line in sys.stdin.read().splitlines()])
    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(lambda batch: tidy(batch.files, batch), batches):
            print(findings, end="", flush=True)
            status |= bool(findings)
    return status


if __name__ == "__main__":
    sys.exit(main())
