"""What the tests of `skidless debug` and `skidless serve` share."""

from __future__ import annotations

import atexit
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SKIDLESS = os.environ["SKIDLESS"]
GDB = os.environ.get("SKIDLESS_TEST_GDB", "gdb")
PROGRAMS = Path(__file__).parent / "programs"
# Guards against a hang. It is never what a test measures.
PATIENCE = 240

DIRECTORY = Path(tempfile.mkdtemp(prefix="skidless-debug-test-"))
atexit.register(shutil.rmtree, DIRECTORY)
os.environ["DEBUGINFOD_URLS"] = ""


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    """Its stdout has its stderr too."""
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace", timeout=PATIENCE)


@functools.cache
def build(name: str, *flags: str) -> str:
    program = Path(tempfile.mkdtemp(dir=DIRECTORY)) / name
    subprocess.run(["cc", "-g", "-O0", "-pthread", *flags, "-o", program, PROGRAMS / f"{name}.c"], check=True)
    return str(program)


def line_of(name: str, comment: str) -> int:
    lines = (PROGRAMS / f"{name}.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


@dataclass(frozen=True)
class Recording:
    path: str
    output: str

    def numbers(self) -> list[int]:
        return [int(word, 0) for word in self.output.split()]


@functools.cache
def record(*command: str) -> Recording:
    path = tempfile.mkdtemp(dir=DIRECTORY)
    done = subprocess.run([SKIDLESS, "record", "-o", path, "--", *command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, text=True, timeout=PATIENCE)
    return Recording(path, done.stdout)


def record_tour(*more: str) -> Recording:
    return record(build("tour"), build("library", "-shared", "-fPIC"), *more)


def debug_command(recording: Recording, commands: list[str], *options: str) -> list[str]:
    words = [word for command in commands for word in ("-ex", command)]
    return [SKIDLESS, "debug", recording.path, "--gdb", GDB, *options, "--", "-nx", "-batch", *words]


def debug(recording: Recording, commands: list[str], *options: str) -> str:
    return run(*debug_command(recording, commands, *options)).stdout


def children_of(pid: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found.append(int(status.parent.name))
        except OSError:
            continue
    return found


def is_alive(pid: int) -> bool:
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


class Case(unittest.TestCase):
    def setUp(self) -> None:
        signal.signal(signal.SIGALRM, lambda *_: self.fail("the test hangs"))
        signal.alarm(2 * PATIENCE)

    def assert_in_order(self, text: str, *patterns: str) -> None:
        rest = text
        for pattern in patterns:
            found = re.search(pattern, rest, re.MULTILINE)
            if found is None:
                self.fail(f"no {pattern!r} at its place in:\n{text}")
            rest = rest[found.end():]

    def start(self, *command: str) -> subprocess.Popen[bytes]:
        """In a process group of its own, as a shell would. It is killed when the test ends."""
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   process_group=0)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def listen(self, recording: Recording, address: str, *options: str) -> tuple[subprocess.Popen[bytes], str]:
        """A server that waits, and the address at which it does."""
        server = self.start(SKIDLESS, "serve", recording.path, "--listen", address, *options)
        assert server.stderr
        for line in server.stderr:
            if line.startswith(b"skidless: listening on "):
                return server, line.decode().split()[-1]
        self.fail("the server does not listen")
