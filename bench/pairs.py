#!/usr/bin/env python3
"""Whether each measure of cost orders the pairs of pairs.c as their native times do.

    pairs.py build/release/bin/skidless

Each cell is the second side's cost divided by the first's. It has a * unless it is on the same side of 1 as
the native ratio, by 1% or more. A pair whose native times differ by less than 20% is not judged.
Cachegrind's cost is Ir + 10 x L1 misses + 100 x last-level misses + 10 x mispredictions.
Needs Debian's: gcc valgrind.
"""

from __future__ import annotations

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

MEASURES = ["estimated-cycles", "cachegrind", "cycles", "instructions"]
CACHEGRIND = "valgrind -q --tool=cachegrind --cache-sim=yes --branch-sim=yes".split()
GEOMETRY = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=33554432,16,64"]
WEIGHTS = {"Ir": 1, "I1mr": 10, "D1mr": 10, "D1mw": 10, "ILmr": 100, "DLmr": 100, "DLmw": 100, "Bcm": 10, "Bim": 10}


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cachegrind_counts(output: Path) -> dict[str, int]:
    text = output.read_text()
    lines = dict(line.split(":", 1) for line in text.splitlines() if line.startswith(("events", "summary")))
    return dict(zip(lines["events"].split(), map(int, lines["summary"].split())))


def costs(skidless: str, command: list[str], output: Path) -> dict[str, int]:
    events = "estimated-cycles,cycles,instructions"
    cpu_seconds([skidless, "stat", "--json", "-o", str(output), "-e", events, "--", *command])
    found: dict[str, int] = json.loads(output.read_text())["counts"]
    cpu_seconds([*CACHEGRIND, *GEOMETRY, f"--cachegrind-out-file={output}", *command])
    counts = cachegrind_counts(output)
    return found | {"cachegrind": sum(weight * counts[event] for event, weight in WEIGHTS.items())}


def report(skidless: str, program: Path, runs: int) -> None:
    right = dict.fromkeys(MEASURES, 0)
    judged = 0
    print(f"{'':16}{'native':>9}" + "".join(f"{measure:>18}" for measure in MEASURES))
    for line in sorted(subprocess.run([program], check=True, capture_output=True, text=True).stdout.splitlines()):
        name, *sides = line.split("\t")
        commands = [[str(program), name, side] for side in "01"]
        times = [[cpu_seconds(command) for command in commands] for _ in range(runs)]
        first, second = (min(run[side] for run in times) for side in (0, 1))
        native = second / first
        is_judged = max(native, 1 / native) >= 1.2
        judged += is_judged
        before, after = (costs(skidless, command, program.with_name("output")) for command in commands)
        cells = ""
        for measure in MEASURES:
            ratio = after[measure] / before[measure]
            is_right = (ratio if native > 1 else 1 / ratio) >= 1.01
            right[measure] += is_judged and is_right
            cells += f"{ratio:17.2f}{'*' if is_judged and not is_right else ' '}"
        print(f"{name:16}{native:9.2f}{cells}  {'; '.join(sides)}{'' if is_judged else ' (not judged)'}", flush=True)
    print(f"{f'right, of {judged}':25}" + "".join(f"{right[measure]:17} " for measure in MEASURES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless")
    parser.add_argument("--runs", type=int, default=5, help="native runs, of which the fastest counts")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "pairs"
        subprocess.run(["gcc", "-O2", Path(__file__).with_name("pairs.c"), "-o", program, "-lm"], check=True)
        report(args.skidless, program, args.runs)


if __name__ == "__main__":
    main()
