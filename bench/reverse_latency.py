#!/usr/bin/env python3
"""Times gdb's moves on a long recording, once that has been played through.

    bench/reverse_latency.py build/release/bin/skidless --seconds 60 --table 1

Each time is from writing the command to gdb until gdb has printed the new place.
"""

from __future__ import annotations

import argparse
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PLACES = 15
STEPS = 6
ROUNDS = 1000


class Gdb:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT, text=True)
        self.output = ""
        self.run("set confirm off")

    def run(self, command: str) -> float:
        assert self.process.stdin and self.process.stdout
        start = time.perf_counter()
        self.process.stdin.write(f"{command}\necho <done>\\n\n")
        self.process.stdin.flush()
        self.output = ""
        while "<done>" not in self.output:
            line = self.process.stdout.readline()
            if not line:
                raise SystemExit(f"gdb has ended:\n{self.output}")
            self.output += line
        return time.perf_counter() - start

    def event(self) -> int:
        self.run("monitor when")
        return int(re.findall(r"0:(\d+)", self.output)[0])


def timed(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def show(name: str, seconds: list[float]) -> None:
    median, most = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{name:18}median {median:6.1f} ms, most {most:6.1f} ms", flush=True)


def measure_short_moves(gdb: Gdb, events: int) -> None:
    chance = random.Random(1)
    times: dict[str, list[float]] = {"goto": [], "reverse-stepi": [], "reverse-next": []}
    for place in range(2 * PLACES):
        times["goto"].append(gdb.run(f"monitor goto 0:{chance.randrange(events // 50, events - 100)}"))
        if place % 2 == 0:
            # From the line after qsort, so that the first step back passes over a whole sort.
            gdb.run("tbreak reverse_workload.c:36")
            gdb.run("continue")
        move = "reverse-next" if place % 2 == 0 else "reverse-stepi"
        times[move] += [gdb.run(move) for _ in range(STEPS)]
    for name, seconds in times.items():
        show(name, seconds)


def measure_first_steps(gdb: Gdb, events: int) -> None:
    """Times the first step back after each kind of long move. The first play has just ended."""
    seconds = [gdb.run("reverse-stepi")]
    chance = random.Random(2)
    for _ in range(PLACES // 3):
        for move, way in (("continue", f"+ {ROUNDS}"), ("reverse-continue", f"- {ROUNDS}")):
            gdb.run(f"monitor goto 0:{chance.randrange(events // 4, events * 3 // 4)}")
            gdb.run(f'eval "tbreak work if rounds == %ld", rounds {way}')
            gdb.run(move)
            if "Temporary breakpoint" not in gdb.output:
                raise SystemExit(f"the breakpoint was missed:\n{gdb.output}")
            seconds.append(gdb.run("reverse-next"))
    gdb.run("monitor goto end")
    seconds.append(gdb.run("reverse-stepi"))
    show("after a long move", seconds)


def measure_watchpoints(gdb: Gdb, events: int, replay_seconds: float) -> None:
    for milestone in (2, 1, 0):
        gdb.run("monitor goto end")
        gdb.run(f"watch milestones[{milestone}]")
        seconds = gdb.run("reverse-continue")
        if "New value = 0" not in gdb.output:
            raise SystemExit(f"the watchpoint was missed:\n{gdb.output}")
        # The rounds are all alike, so events measure the way.
        way = replay_seconds * (1 - gdb.event() / events)
        print(f"reverse-continue  {seconds:5.1f} s over {way:4.1f} s of replay: {seconds / way:.2f}x", flush=True)
        gdb.run("delete")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless")
    parser.add_argument("--seconds", default="60", help="how long the recording is")
    parser.add_argument("--table", default="1", help="MiB that the program writes all over, all the time")
    parser.add_argument("--checkpoint-memory", default="2G")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        program, trace = f"{directory}/workload", f"{directory}/trace"
        timed("cc", "-g", "-O0", "-o", program, str(Path(__file__).with_name("reverse_workload.c")))
        timed(args.skidless, "record", "-o", trace, "--", program, args.seconds, args.table)
        replay_seconds = timed(args.skidless, "replay", trace)
        gdb = Gdb([args.skidless, "debug", trace, "--checkpoint-memory", args.checkpoint_memory, "--", "-nx"])
        first_play = gdb.run("continue")
        print(f"replay {replay_seconds:.1f} s, first play in gdb {first_play:.1f} s", flush=True)
        events = gdb.event()
        measure_first_steps(gdb, events)
        measure_short_moves(gdb, events)
        measure_watchpoints(gdb, events, replay_seconds)
        gdb.run("monitor checkpoints")
        print(re.findall(r"\d+ checkpoints.*", gdb.output)[0])
        gdb.process.communicate("quit\n")


if __name__ == "__main__":
    main()
