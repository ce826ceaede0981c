#!/usr/bin/env python3
"""Times the rows of slowdown.py under stat, record and replay, and gives the size of their events.

    bench/record_cost.py build/release/bin/skidless --set system --only tar,make

The runs are interleaved, and the fastest of each kind counts.
"""

from __future__ import annotations

import argparse
import shlex
import statistics
import tempfile
from pathlib import Path

import slowdown

KINDS = ["native", "stat", "record", "replay"]
LIMIT_SECONDS = 300


def one_round(skidless: str, command: str, directory: Path) -> tuple[list[float], int]:
    """The seconds of each kind, and the bytes of the trace's events."""
    with tempfile.TemporaryDirectory() as tmp:
        trace = shlex.quote(f"{tmp}/trace")
        runs = [
            slowdown.timed("", command, directory, LIMIT_SECONDS),
            slowdown.timed(f"{skidless} stat -e instructions -o /dev/null --", command, directory, LIMIT_SECONDS),
            slowdown.timed(f"{skidless} record -o {trace} --", command, directory, LIMIT_SECONDS),
            slowdown.timed(f"{skidless} replay", trace, directory, LIMIT_SECONDS),
        ]
        size = sum(path.stat().st_size for path in Path(tmp).glob("trace/data/*.events"))
    for kind, (_, result) in zip(KINDS, runs):
        if result != runs[0][1] or result[0] != 0:
            raise SystemExit(f"`{command}` gives a wrong result under {kind}")
    return [seconds for seconds, _ in runs], size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless", type=Path)
    parser.add_argument("--set", choices=slowdown.SETS, default="cpu")
    parser.add_argument("--only", help="comma-separated rows of the set")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    skidless = shlex.quote(str(args.skidless.resolve()))
    workloads = slowdown.SETS[args.set]
    print(f"{'':13}{'native':>10}" + "".join(f"{kind:>9}" for kind in KINDS[1:]) + f"{'events':>12}")
    rows = []
    for name in args.only.split(",") if args.only else workloads:
        directory = slowdown.inputs_directory()
        rounds = [one_round(skidless, workloads[name], directory) for _ in range(args.runs)]
        native, *others = (min(column) for column in zip(*(seconds for seconds, _ in rounds)))
        rows.append([seconds / native for seconds in others])
        ratios = "".join(f"{ratio:8.2f}x" for ratio in rows[-1])
        print(f"{name:13}{native * 1000:7.0f} ms{ratios}{rounds[0][1] / 1024:8.0f} KiB", flush=True)
    print(f"{'geomean':23}" + "".join(f"{statistics.geometric_mean(column):8.2f}x" for column in zip(*rows)))


if __name__ == "__main__":
    main()
