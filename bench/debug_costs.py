#!/usr/bin/env python3
"""Times the first play of a large heap, hits that gdb rejects, and queries, each against its yardstick.

    bench/debug_costs.py build/release/bin/skidless --seconds 10
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from reverse_latency import Gdb

HITS = 5000


def timed(*command: str) -> float:
    """In CPU time, which a busy machine changes less."""
    start = os.times()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def show(name: str, seconds: float, yardstick: float) -> None:
    print(f"{name:34}{seconds:7.2f} s against {yardstick:6.2f} s: {seconds / yardstick:5.2f}x", flush=True)


def measure_second_session(skidless: str, trace: str) -> None:
    events = json.loads(subprocess.check_output([skidless, "trace", "info", "--json", trace]))["events"]
    seconds = [timed(skidless, "serve", trace, "--at", f"0:{events * part // 13}") for part in range(1, 13)]
    size = sum(file.stat().st_size for file in Path(trace, "kept").iterdir()) / 2**20
    print(f"a later session, to 12 places: at most {max(seconds):.2f} s, from {size:.0f} MiB of snapshots", flush=True)


def measure_rejected_hits(skidless: str, trace: str) -> None:
    for name, point in (("break ... thread", "break scatter thread 1"), ("watch ... if", "watch writes if writes < 0")):
        gdb = Gdb([skidless, "debug", trace, "--", "-nx"])
        for command in ("tbreak work", "continue", "tbreak scatter if writes == 100000", "continue",
                        f"break scatter if writes == 100000 + {HITS}", "break scatter if writes == 99999", point):
            gdb.run(command)
        forward = gdb.run("continue")
        gdb.run("disable 3")
        show(f"{HITS} of {name}, backwards", gdb.run("reverse-continue"), forward)
        gdb.process.communicate("quit\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless")
    parser.add_argument("--seconds", default="10", help="how long each recording is")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        program = f"{directory}/workload"
        timed("cc", "-g", "-O2", "-pthread", "-o", program, str(Path(__file__).with_name("debug_workload.c")))
        for mebibytes in ("1500", "200", "1"):
            trace = f"{directory}/{mebibytes}"
            timed(args.skidless, "record", "-o", trace, "--", program, args.seconds, mebibytes)
            replay = timed(args.skidless, "replay", trace)
            show(f"debug --at end, {mebibytes} MiB",
                 timed(args.skidless, "debug", trace, "--at", "end", "--", "-nx", "-batch"),
                 replay)
        measure_second_session(args.skidless, trace)
        measure_rejected_hits(args.skidless, trace)
        for question in ("calls report", "line report tenth", "writes milestone", "heap 0x1234", "output done",
                         "races"):
            show(f"query {question}",
                 timed(args.skidless, "query", trace, *question.split()), replay)


if __name__ == "__main__":
    main()
