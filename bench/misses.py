#!/usr/bin/env python3
"""The models beside Cachegrind's, with one geometry, on the `cpu` set of slowdown.py.

    misses.py build/release/bin/skidless

The first two columns are CPU times divided by the native one. Each other is skidless's count divided by
Cachegrind's. Cachegrind has two levels of cache, so L2 stands for its last.
Needs Debian's: valgrind, and those of slowdown.py.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import statistics
import tempfile
from pathlib import Path

from pairs import CACHEGRIND, cachegrind_counts, cpu_seconds
from slowdown import SETS, inputs_directory

GEOMETRY = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,8,64"]
COLUMNS = {
    "instructions": (["instructions"], ["Ir"]),
    "L1 fetches": (["L1-icache-load-misses"], ["I1mr"]),
    "L1 data": (["L1-dcache-load-misses", "L1-dcache-store-misses"], ["D1mr", "D1mw"]),
    "L2": (["cache-references"], ["ILmr", "DLmr", "DLmw"]),
    "conditional": (["conditional-branch-misses"], ["Bcm"]),
    "indirect": (["indirect-branch-misses"], ["Bim"]),
}


def measure(skidless: str, command: list[str], directory: Path) -> list[float]:
    events = ",".join(["estimated-cycles", *(event for ours, _ in COLUMNS.values() for event in ours)])
    report = directory / "report"
    stat = [skidless, "stat", "--json", "-o", str(report), "-e", events, "--", *command]
    native, modelled = (min(cpu_seconds(each) for _ in range(2)) for each in (command, stat))
    output = f"--cachegrind-out-file={directory}/%p.out"
    cachegrind = cpu_seconds([*CACHEGRIND, *GEOMETRY, "--trace-children=yes", output, *command])
    times = [modelled / native, cachegrind / native]
    counts = json.loads(report.read_text())["counts"]
    expected = [cachegrind_counts(path) for path in directory.glob("*.out")]
    return times + [
        sum(counts[event] for event in ours) / sum(each[event] for each in expected for event in theirs)
        for ours, theirs in COLUMNS.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless", type=Path)
    parser.add_argument("--only", help="comma-separated rows of the set")
    args = parser.parse_args()
    skidless = str(args.skidless.resolve())
    os.chdir(inputs_directory())
    print(" " * 8 + "".join(f"{name:>13}" for name in ["skidless", "cachegrind", *COLUMNS]))
    rows = []
    for name in args.only.split(",") if args.only else SETS["cpu"]:
        with tempfile.TemporaryDirectory() as directory:
            rows.append(measure(skidless, shlex.split(SETS["cpu"][name]), Path(directory)))
        print(f"{name:8}" + "".join(f"{cell:13.3f}" for cell in rows[-1]), flush=True)
    print("geomean " + "".join(f"{statistics.geometric_mean(column):13.3f}" for column in zip(*rows)))


if __name__ == "__main__":
    main()
