"""The options of debug and serve, and the processes that they keep."""

import os
import re
import signal
import socket
import stat
import unittest
from contextlib import suppress
from pathlib import Path

from client import Client, framed
from support import (DIRECTORY, GDB, SKIDLESS, Case, build, children_of, debug, debug_command, is_alive, line_of,
                     record, record_tour, run, wait_until)


class ChoiceTest(Case):
    def test_the_process_that_crashed_is_the_default(self) -> None:
        recording = record(build("family"), build("stores"))
        output = debug(recording, ["continue", "backtrace", "print child_number", "reverse-continue", "backtrace"])
        self.assert_in_order(output, "which crashed", "SIGABRT", f"family.c:{line_of('family', 'gives up')}",
                             r"\$1 = 2", "history", "fork")

    def test_another_is_chosen_by_its_id(self) -> None:
        recording = record(build("family"), build("stores"))
        first, _, third = re.findall(r"^\d+$", recording.output, re.MULTILINE)
        self.assertIn("$1 = 1", debug(recording, ["print child_number"], "-p", first))
        output = debug(recording, ["break main", "continue", "monitor when"], "-p", third)
        self.assertIn("stores.c", output)
        self.assertIn("stores.c", debug(recording, [], "--at", output.split()[-1]))

    def test_a_program_that_a_shell_has_started(self) -> None:
        recording = record("sh", "-c", f"/bin/true; '{build('overwrite')}' self 2>/dev/null; exit 0")
        self.assertRegex(debug(recording, ["break fill", "continue"]), r"Breakpoint 1, fill \(")

    def test_a_name_chooses_and_other_crashes_are_told(self) -> None:
        recording = record("sh", "-c", f"'{build('overwrite')}' self; '{build('overwrite')}' jit; '{build('stores')}'")
        self.assert_in_order(debug(recording, []), r"overwrite self\), which crashed", r"overwrite jit\) crashed too")
        self.assertIn("stores.c", debug(recording, ["break main", "continue"], "-p", "stores"))
        self.assertRegex(run(SKIDLESS, "trace", "info", recording.path).stdout, "SIGSEGV +/.*/overwrite jit\n")

    def test_events_are_filtered_and_named(self) -> None:
        recording = record("sh", "-c", f"echo hello; cat /no/such/file; '{build('overwrite')}' self")

        def events(*options: str) -> list[str]:
            return run(SKIDLESS, "trace", "events", recording.path, *options).stdout.splitlines()[1:]

        self.assertRegex(events("-p", "sh", "-e", "write")[0], r'write\(1, "hello\\x0a", 6\) = 6')
        failed = events("-p", "cat", "-e", "open,openat", "--failed")
        self.assertIn('"/no/such/file"', "".join(failed))
        self.assertTrue(all("= -1 E" in line for line in failed))
        fault, = events("-e", "SIGSEGV")
        self.assertIn(f"in main (overwrite.c:{line_of('overwrite', 'crashes')})", fault)
        self.assertEqual(run(SKIDLESS, "trace", "events", recording.path, "-e", "opne").returncode, 125)

    def test_events_have_times(self) -> None:
        lines = run(SKIDLESS, "trace", "events", record("sleep", "0.2").path, "-e", "clock_nanosleep,exit_group")
        before, after = (float(line.split()[1]) for line in lines.stdout.splitlines()[1:])
        self.assertGreater(before, 0)
        self.assertGreater(after - before, 0.19)

    def test_mistakes_are_named(self) -> None:
        for options, named in [
            (["-p", "1"], "no such process"), (["-p", "x"], "no such process"), (["--at", "middle"], "no position"),
            (["--at", "7:0"], "no process stands there"), (["--at", "0:0+999999999"], "nearest position"),
            (["--checkpoint-memory", "much"], "512M"), (["--listen", "99999"], "65535"),
            (["--listen", str(DIRECTORY)], "in use"),
        ]:
            done = run(SKIDLESS, "serve", record_tour().path, *options)
            self.assertEqual(done.returncode, 125, options)
            self.assertIn(named, done.stdout)

    def test_a_missing_gdb_is_named(self) -> None:
        done = run("env", f"PATH={DIRECTORY}", SKIDLESS, "debug", record_tour().path)
        self.assertEqual(done.returncode, 125)
        self.assert_in_order(done.stdout, "'gdb'", "apt install gdb")

    def test_the_status_is_that_of_gdb(self) -> None:
        self.assertEqual(run(*debug_command(record_tour(), ["quit 7"])).returncode, 7)
        self.assertIn("GNU gdb", run(SKIDLESS, "debug", record_tour().path, "--gdb", GDB, "--", "--version").stdout)


class ListeningTest(Case):
    def test_a_port_is_on_the_loopback_address(self) -> None:
        server, address = self.listen(record_tour(), "0")
        host, port = address.split(":")
        self.assertEqual(host, "127.0.0.1")
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(framed(b"qC"))
            self.assertEqual(connection.recv(1), b"+")
        self.assertEqual(server.wait(), 0)

    def test_a_socket_is_private_and_is_removed(self) -> None:
        path = DIRECTORY / "socket"
        server, _ = self.listen(record_tour(), str(path))
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        server.terminate()
        self.assertEqual(server.wait(), -signal.SIGTERM)
        self.assertFalse(path.exists())
        server, _ = self.listen(record_tour(), str(path))
        output = run(GDB, "-nx", "-batch", "-ex", f"target remote {path}", "-ex", "break square", "-ex", "continue")
        self.assertIn("square (x=3)", output.stdout)
        self.assertEqual((server.wait(), path.exists()), (0, False))


class ProcessesTest(Case):
    def at_the_end(self, *options: str) -> Client:
        return Client(self.start(SKIDLESS, "serve", record(build("busy"), "60").path, "--at", "end",
                                 "--snapshot-space", "0", *options))

    def test_none_is_left_when_the_debugger_goes_in_mid_move(self) -> None:
        client = self.at_the_end()
        processes = children_of(client.server.pid)
        self.assertGreater(len(processes), 2)
        client.server.communicate(framed(b"QPassSignals:1a") + framed(b"bc"))
        self.assertEqual((client.server.returncode, [pid for pid in processes if is_alive(pid)]), (0, []))

    def test_none_is_left_when_gdb_or_skidless_is_killed(self) -> None:
        for victim in ("gdb", "skidless"):
            session = self.start(SKIDLESS, "debug", record(build("busy"), "60").path, "--at", "end", "--gdb", GDB,
                                 "--snapshot-space", "0", "--", "-nx", "-ex", r"echo ready\n")
            assert session.stdout
            next(line for line in session.stdout if b"ready" in line)
            processes = children_of(session.pid)
            gdb, = (pid for pid in processes if b"-nx" in Path(f"/proc/{pid}/cmdline").read_bytes())
            os.kill(gdb if victim == "gdb" else session.pid, signal.SIGKILL)
            session.wait()
            self.assertTrue(wait_until(lambda: not any(map(is_alive, processes))))

    def test_a_killed_checkpoint_is_done_without(self) -> None:
        client = self.at_the_end()
        end = client.when()
        # The oldest that lives is the one at the start.
        for pid in sorted(children_of(client.server.pid), key=started_at)[1:]:
            os.kill(pid, signal.SIGKILL)
        client.ask("bs")
        client.ask("s")
        self.assertEqual(client.when(), end)

    def test_checkpoints_keep_to_their_budget(self) -> None:
        def megabytes(client: Client) -> float:
            kilobytes = 0
            for pid in filter(is_alive, children_of(client.server.pid)):
                # A dropped checkpoint may be on its way out.
                with suppress(ProcessLookupError, FileNotFoundError):
                    kilobytes += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss_Anon:")[1].split()[0])
            return kilobytes / 1024

        budget, the_replay_itself = 24, 14
        self.assertGreater(megabytes(self.at_the_end()), budget + the_replay_itself)
        client = self.at_the_end("--checkpoint-memory", f"{budget}M")
        self.assertRegex(client.monitor("checkpoints"), rf"^\d+ checkpoints take \d+ MiB of {budget} MiB")
        self.assertLessEqual(megabytes(client), budget + the_replay_itself)


class SnapshotsTest(Case):
    def test_a_later_session_begins_from_a_kept_snapshot(self) -> None:
        recording = record(build("slow"))
        kept = Path(recording.path, "kept")

        def state_at_the_end(*options: str) -> tuple[list[str], int]:
            output = debug(recording, ["monitor checkpoints", "when", "print sums[5]", "watch rounds",
                                       "reverse-continue", "when", "print sums[9]", "print $_inferior_thread_count"],
                           "--at", "end", *options)
            self.assertIn("ends a round", output)
            return re.findall(r"^(?:0:|\$).*", output, re.MULTILINE), int(re.findall(r"(\d+) checkpoints", output)[0])

        state, checkpoints = state_at_the_end("--snapshot-space", "2G")
        snapshots = list(kept.glob("*.snapshot"))
        self.assertGreater(len(snapshots), 1)
        later_state, later_checkpoints = state_at_the_end()
        self.assertEqual(later_state, state)
        self.assertLess(later_checkpoints, checkpoints)
        for snapshot in snapshots:
            snapshot.write_bytes(snapshot.read_bytes()[:-9])
        self.assertEqual(state_at_the_end("--snapshot-space", "0")[0], state)
        self.assertLess(len(list(kept.glob("*.snapshot"))), len(snapshots))
        self.assertEqual(run(SKIDLESS, "trace", "rm", recording.path).returncode, 0)


def started_at(pid: int) -> tuple[int, int]:
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[19]), pid


if __name__ == "__main__":
    unittest.main()
