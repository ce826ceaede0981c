#!/usr/bin/env python3
"""What one sample costs the program, under `skidless profile` and under the kernel's cpu-clock.

    sample_cost.py build/release/bin/skidless

A cost is the time that sampling adds to sample_cost.c, divided by the number of samples. Both profilers
write their files on another core. Runs are interleaved, and the median of each figure counts. A run's
time is that of its median slice, since other guests of a host can halve the speed for a while.
Needs gcc, Debian's linux-perf, and leave to open cpu-clock (perf_event_paranoid of 2 or less).
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

METHODS = ["none", "fp", "lbr", "dwarf"]
PERIOD = "100000"
# In nanoseconds: well below the rate at which the kernel throttles.
CLOCK_PERIOD = "50000"


@dataclass(frozen=True)
class Run:
    nanoseconds: float
    samples: int


def measure(prefix: list[str], workload: Path) -> Run:
    data = workload.parent / "perf.data"
    data.unlink(missing_ok=True)
    done = subprocess.run([*prefix, str(workload)], cwd=data.parent, capture_output=True, text=True, check=True)
    slices = [int(line) for line in done.stdout.split()]
    nanoseconds = statistics.median(slices) * len(slices)
    if not data.exists():
        return Run(nanoseconds, 0)
    summary = subprocess.run(["perf", "report", "--stats", "-i", data], capture_output=True, text=True)
    samples = re.search(r"SAMPLE events: +(\d+)", summary.stdout)
    return Run(nanoseconds, int(samples[1]) if samples else 0)


def prefixes_for(skidless: str) -> dict[tuple[str, str], list[str]]:
    """By profiler and method. The method `idle` takes no samples."""
    record = ["perf", "record", "-q", "-N", "-B", "-o", "perf.data", "-e", "cpu-clock:u", "-c", CLOCK_PERIOD]
    prefixes: dict[tuple[str, str], list[str]] = {
        ("skidless", "idle"): [skidless, "profile", "--call-graph", "none", "-c", str(10**15), "--"],
        ("kernel", "idle"): [],
        ("kernel", "none"): [*record, "--"],
    }
    for method in METHODS:
        prefixes["skidless", method] = [skidless, "profile", "--call-graph", method, "-c", PERIOD, "--"]
    for method in ["fp", "dwarf"]:
        prefixes["kernel", method] = [*record, "--call-graph", method, "--"]
    return prefixes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless", type=Path)
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    prefixes = prefixes_for(str(args.skidless.resolve()))
    with tempfile.TemporaryDirectory() as directory:
        workload = Path(directory) / "workload"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["gcc", "-O1", "-fno-omit-frame-pointer", source, "-o", workload], check=True)
        rounds = [{key: measure(prefix, workload) for key, prefix in prefixes.items()} for _ in range(args.runs)]

    def cost(profiler: str, method: str) -> str:
        if (profiler, method) not in prefixes:
            return "not offered"
        pairs = [(runs[profiler, method], runs[profiler, "idle"]) for runs in rounds]
        costs = [(run.nanoseconds - idle.nanoseconds) / run.samples for run, idle in pairs]
        return f"{statistics.median(costs):,.0f} ns ({min(costs):,.0f} to {max(costs):,.0f})"

    print(f"{'stack':8}{'skidless':>34}{'kernel, cpu-clock':>34}")
    for method in METHODS:
        print(f"{method:8}{cost('skidless', method):>34}{cost('kernel', method):>34}")


if __name__ == "__main__":
    main()
