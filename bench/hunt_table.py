#!/usr/bin/env python3
"""Prints how often each program of tests/frontend/hunt/bugs fails natively, and how soon `skidless hunt` finds it.

    bench/hunt_table.py build/release/bin/skidless
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

BUGS = Path(__file__).resolve().parent.parent / "tests" / "frontend" / "hunt" / "bugs"
NATIVE_DEADLOCK_SECONDS = 2


def build(source: Path, program: Path, *flags: str) -> Path:
    subprocess.run(["gcc", "-O1", "-w", "-pthread", *flags, str(source), "-o", str(program)], check=True)
    return program


def fails_natively(program: Path) -> bool:
    try:
        return subprocess.run([program], capture_output=True, timeout=NATIVE_DEADLOCK_SECONDS).returncode != 0
    except subprocess.TimeoutExpired:
        return True


def first_failing_seed(skidless: str, program: Path, first: int, last: int, jobs: int) -> int | None:
    trace = program.with_suffix(".trace")
    command = [skidless, "hunt", "--seeds", f"{first}-{last}", "-j", str(jobs), "-o", str(trace), "--", str(program)]
    done = subprocess.run(command, capture_output=True, text=True)
    shutil.rmtree(trace, ignore_errors=True)
    if done.returncode == 0:
        return None
    found = re.match(r"Seed (\d+) failed", done.stdout)
    if found is None:
        raise SystemExit(done.stderr)
    return int(found[1])


def failing_seeds(skidless: str, program: Path, seeds: int) -> list[int]:
    found = [0]
    while found[-1] < seeds and (seed := first_failing_seed(skidless, program, found[-1] + 1, seeds, 1)):
        found.append(seed)
    return found[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless")
    parser.add_argument("--native-runs", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--only", help="comma-separated program names")
    args = parser.parse_args()
    print(f"| Bug | Native failures in {args.native_runs:,} | First seed | Failing seeds of {args.seeds} | Twin |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for source in sorted(BUGS.glob("*.c")):
            if args.only and source.stem not in args.only.split(","):
                continue
            bug = build(source, Path(directory) / "bug")
            twin = build(source, Path(directory) / "twin", "-DFIXED")
            native = sum(fails_natively(bug) for _ in range(args.native_runs))
            seeds = failing_seeds(args.skidless, bug, args.seeds)
            in_twin = first_failing_seed(args.skidless, twin, 1, args.seeds, 4)
            cells = [f"`{source.stem}`", native, seeds[0] if seeds else "none", len(seeds), in_twin or "nothing"]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
