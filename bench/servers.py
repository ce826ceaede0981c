#!/usr/bin/env python3
"""Slowdown of a recorded server: it starts, serves its own benchmark client on a Unix socket, and stops.

    bench/servers.py build/release/bin/skidless --only postgres,redis

The client is not recorded. Both share one core. The runs are interleaved, and the fastest of each kind counts.
Needs Debian's: postgresql redis-server. PostgreSQL does not run as root.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    server: str
    is_ready: str
    client: str


def postgres(buffers: str) -> Workload:
    return Workload(
        f"postgres -D data -k $PWD -c listen_addresses= -c fsync=off -c shared_buffers={buffers}",
        "pg_isready -h $PWD -d postgres",
        "pgbench -h $PWD -n -c 4 -t 1000 postgres",
    )


WORKLOADS = {
    "postgres": postgres("128MB"),
    "postgres-1G": postgres("1GB"),
    "redis": Workload(
        "redis-server --port 0 --unixsocket socket --save ''",
        "redis-cli -s socket ping",
        "redis-benchmark -s socket -q -n 100000 -t set,get",
    ),
}


def shell(command: str, directory: Path, check: bool = True) -> bool:
    return subprocess.run(command, shell=True, cwd=directory, capture_output=True, check=check).returncode == 0


def serve(prefix: str, workload: Workload, directory: Path) -> tuple[float, float]:
    """The elapsed seconds, and those of the CPU."""

    def clocks() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = clocks()
    command, quiet = f"exec {prefix} {workload.server}", subprocess.DEVNULL
    with subprocess.Popen(command, shell=True, cwd=directory, stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None and not shell(workload.is_ready, directory, check=False):
                time.sleep(0.05)
            shell(workload.client, directory)
        finally:
            server.terminate()
    after = clocks()
    if server.returncode != 0:
        raise SystemExit(f"`{command}` has failed")
    return after[0] - before[0], after[1] - before[1]


def make_database(directory: Path) -> None:
    shell("initdb --no-sync -D data", directory)
    serve("", Workload(postgres("128MB").server, postgres("").is_ready, "pgbench -h $PWD -i postgres"), directory)


def measure(skidless: Path, name: str, runs: int, directory: Path) -> None:
    template = directory / "template"
    if name.startswith("postgres") and not (template / "data").exists():
        make_database(template)
    seconds: dict[str, list[tuple[float, float]]] = {"": [], f"{skidless} record -o trace --": []}
    for _ in range(runs):
        for prefix, times in seconds.items():
            shutil.rmtree(directory / "run", ignore_errors=True)
            times.append(serve(prefix, WORKLOADS[name], shutil.copytree(template, directory / "run")))
    shell(f"{skidless} replay trace", directory / "run")
    size = sum(path.stat().st_size for path in directory.glob("run/trace/data/*.events"))
    native, recorded = ([min(column) for column in zip(*times)] for times in seconds.values())
    cells = "".join(f"{plain * 1000:7.0f} ms{slow / plain:7.2f}x" for plain, slow in zip(native, recorded))
    print(f"{name:13}{cells}{size / 2**20:7.1f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skidless", type=Path)
    parser.add_argument("--only", help="comma-separated rows of: " + " ".join(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["PATH"] = ":".join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
    print(f"{'':13}{'elapsed':>10}{'record':>8}{'CPU':>10}{'record':>8}{'events':>11}")
    with tempfile.TemporaryDirectory() as tmp:
        Path(tmp, "template").mkdir()
        for name in args.only.split(",") if args.only else WORKLOADS:
            measure(args.skidless.resolve(), name, args.runs, Path(tmp))


if __name__ == "__main__":
    main()
