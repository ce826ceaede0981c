#!/usr/bin/env python3
"""Runs clang-tidy on the C++ files that stdin names, one to a line.

Most of its time goes to walking the standard headers. So the files that the build compiles as one are
checked as one, too.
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
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build" / "release"
# The analyzer's default lets one function take many seconds.
ANALYZER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=8000"]
# clang cannot read what g++ has precompiled. Without it, a missing include shows too.
PRECOMPILED = re.compile(r' -Winvalid-pch -include ("[^"]*"|\S+)')
UNITY_MEMBER = re.compile(r'^#include "(.*)"$', re.MULTILINE)


@dataclass
class Batch:
    files: list[Path]
    flags: list[str]


def batches_of(files: set[Path]) -> list[Batch]:
    batches = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        members = map(Path, UNITY_MEMBER.findall(source.read_text())) if source.parent.name == "Unity" else [source]
        if wanted := [member for member in members if member in files]:
            words = shlex.split(PRECOMPILED.sub("", entry["command"]))
            batches.append(Batch(wanted, words[1 : words.index("-o")]))
            files = files.difference(wanted)
    # The tests compile some programs themselves.
    batches += [Batch([file], ["-std=c++20"]) for file in files]
    return sorted(batches, key=lambda batch: -len(batch.files))


def tidy(batch: Batch) -> str:
    """Returns the findings."""
    config = next(path for directory in batch.files[0].parents if (path := directory / ".clang-tidy").exists())
    # The analyzer looks into included sources only under this name.
    with tempfile.NamedTemporaryFile("w", prefix="UnifiedSource", suffix=".cpp", dir=BUILD) as unified:
        unified.write("".join(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in batch.files))
        unified.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={config}", unified.name, "--", *batch.flags, *ANALYZER]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    return done.stdout or done.stderr or f"{batch.files[0]}: clang-tidy ended with {done.returncode}\n"


def main() -> int:
    batches = batches_of({Path(line) for line in sys.stdin.read().splitlines()})
    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(tidy, batches):
            print(findings, end="", flush=True)
            status |= bool(findings)
    return status


if __name__ == "__main__":
    sys.exit(main())
