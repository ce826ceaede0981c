"""Drives real gdb."""

import json
import os
import re
import shutil
import signal
import tempfile
import unittest
from pathlib import Path

from support import (DIRECTORY, GDB, SKIDLESS, Case, Recording, build, debug, debug_command, line_of, record,
                     record_tour, run)

# Without it, gdb knows neither the registers of AVX nor the names of threads.
HAS_XML = "--with-expat" in run(GDB, "--configuration").stdout


def at(program: str, comment: str) -> str:
    """What gdb prints on arriving at that line."""
    return rf"^(0x\w+\s+)?{line_of(program, comment)}\s.*// {comment}$"


def place(comment: str) -> str:
    return f"tour.c:{line_of('tour', comment)}"


def pid_of(recording: Recording) -> int:
    return int(json.loads(run(SKIDLESS, "trace", "info", "--json", recording.path).stdout)["streams"][0]["pid"])


class CulpritTest(Case):
    def hunt(self, how: str, *more: str) -> str:
        commands = ["continue", "watch -l table.pointer", "reverse-continue", *more]
        output = debug(record(build("overwrite"), how), commands)
        self.assert_in_order(output, "SIGSEGV", at("overwrite", "crashes"), r"Old value = \(int \*\) 0x10",
                             "New value = .*<answer>")
        return output.split("New value")[1]

    def test_in_one_thread(self) -> None:
        self.assert_in_order(self.hunt("self", "print i"), at("overwrite", "guilty"), r"\$1 = 4")

    def test_across_threads(self) -> None:
        self.assert_in_order(self.hunt("thread", "print $_thread", "backtrace"), at("overwrite", "guilty"),
                             r"\$1 = 2", "#0 .*fill", "start_thread")

    def test_in_generated_code(self) -> None:
        self.assert_in_order(self.hunt("jit", "x/i $pc", "reverse-stepi", "reverse-stepi", "print i"),
                             r"=> 0x\w+001:\s+mov +%rsi,\(%rdi\)", at("overwrite", "calls the guilty code"), r"\$1 = 4")

    def test_in_a_system_call(self) -> None:
        self.assert_in_order(self.hunt("kernel", "backtrace"), "#0 .*read",
                             f"read_too_much .*:{line_of('overwrite', 'asks the guilty kernel')}")

    def test_from_the_end_of_a_static_program(self) -> None:
        output = debug(record(build("overwrite", "-static"), "self"),
                       ["print $_siginfo._sifields._sigfault.si_addr", "watch table.pointer", "reverse-continue"],
                       "--at", "end")
        self.assert_in_order(output, at("overwrite", "crashes"), r"\(void \*\) 0x10", at("overwrite", "guilty"))


class TourTest(Case):
    def test_steps_both_ways(self) -> None:
        first, second, total = (at("tour", comment) for comment in ("first call", "second call", "sum"))
        output = debug(record_tour(), [
            "tbreak main", "continue", "next", "step", "finish", "next", "reverse-next", "reverse-next", "next", "step",
            "reverse-finish", "reverse-continue", "continue"])
        self.assert_in_order(output, first, second, at("tour", "in square"), "Value returned is .* 81", total, second,
                             first, second, r"square \(x=9\)", second, "history", "SIGUSR1")

    def test_conditions_both_ways(self) -> None:
        for where in ("host", "target"):
            wanted = 120 if where == "host" else 99000
            output = debug(record_tour(), [
                f"set breakpoint condition-evaluation {where}", f"break add if total % {wanted} == 0 && x > -1",
                "continue", "print total", f"condition 1 total == {wanted - 7}", "reverse-continue", "print total"])
            self.assert_in_order(output, rf"\$1 = {wanted}$", rf"\$2 = {wanted - 7}$")

    def test_many_watchpoints_and_a_large_one(self) -> None:
        output = debug(record_tour(), [
            "set max-value-size unlimited", "tbreak main", "continue", *(f"watch cells[{i}]" for i in range(12)),
            "watch large", *["continue"] * 13, "delete", "rwatch cells[5]", "continue", "delete", "watch large",
            "reverse-continue"])
        self.assertNotIn("Could not insert", output)
        self.assert_in_order(output, *(f"New value = {i + 1}$" for i in range(12)), "<repeats 123456 times>",
                             "Value = 6", at("tour", "reads a cell"), at("tour", "large write"))

    def test_vector_and_x87_registers(self) -> None:
        output = debug(record_tour(), [
            f"break {place('registers are set')}", "continue", "print $xmm3.v4_int32", "print $st0",
            "print $ymm4.v8_int32[7]", "info all-registers"])
        self.assert_in_order(output, r"\{1234, 0, 0, 0\}", r"\$2 = 1$", "^mxcsr +0x1f80")
        flags = Path("/proc/cpuinfo").read_text().split() if HAS_XML else []
        self.assertEqual("$3 = 1234" in output, "avx2" in flags)
        self.assertEqual("zmm31" in output, "avx512f" in flags)
        self.assertNotIn("unavailable", output)

    def test_signals_and_the_end(self) -> None:
        output = debug(record_tour(), ["break on_signal", "continue", "continue", "backtrace", "continue",
                                       "reverse-continue", "print total"])
        self.assert_in_order(output, "received signal SIGUSR1", r"on_signal \(number=10\)", "<signal handler called>",
                             "twice is 42", "exits here, with status 3", "on_signal", r"\$1 = 100090")

    def test_threads_and_their_variables(self) -> None:
        output = debug(record_tour(), [
            "handle SIGUSR1 nostop noprint", f"break {place('in a helper')}", "continue", "thread apply all print own",
            "next", "continue", "delete", "thread 1", "set $before = $pc", "info threads", "reverse-stepi",
            "print $_thread", "print $pc != $before"])
        self.assertEqual(sorted(re.findall(r"^\$[123] = (\d+)", output, re.MULTILINE)), ["1", "20", "21"], output)
        self.assertEqual(output.count('"tour" hit Breakpoint 1' if HAS_XML else "hit Breakpoint 1"), 2, output)
        self.assert_in_order(output, r"\$4 = 1$", r"\$5 = 1$")

    def test_symbols_come_from_the_trace(self) -> None:
        directory = Path(tempfile.mkdtemp(dir=DIRECTORY)) / "a <b> & 'c'"
        directory.mkdir()
        program = shutil.copy(build("tour"), directory)
        shutil.copy(build("library", "-shared", "-fPIC"), directory / "library.so.1.0")
        (directory / "library.so").symlink_to("library.so.1.0")
        recording = record(program, str(directory / "library.so"))
        shutil.rmtree(directory)
        output = debug(recording, [
            "handle SIGUSR1 nostop noprint", "set breakpoint pending on", "break twice", "continue", "next",
            "print calls", "break square", "reverse-continue", "reverse-continue", "delete 2", "continue",
            "info proc mappings"])
        self.assert_in_order(output, at("library", "in the library"), r"\$1 = 77", r"square \(x=9\)", r"twice \(x=21\)",
                             "library.so.1.0")

    def test_exec(self) -> None:
        output = debug(record_tour(build("overwrite"), "self"), [
            "handle SIGUSR1 nostop noprint", "break main", "continue", "monitor when", "continue", "continue",
            "reverse-continue", "reverse-continue", "monitor goto start", "continue"])
        self.assert_in_order(output, "main .*tour.c", "executing new program: .*overwrite", "main .*overwrite.c",
                             "SIGSEGV", "main .*overwrite.c", "history", "executing new program: .*tour",
                             "main .*tour.c")

    def test_a_call_leaves_the_timeline_alone(self) -> None:
        output = debug(record_tour(), [
            f"break {place('large write')}", "continue", "monitor when", "print add(5)", "print total",
            'print greet("you")', "print square(square(2))", "set var total = 7", "print add(1)", "monitor when",
            "set var total = 9", "print total", "next", "print total", "print add(0) + *(int *)0", "call exit(0)",
            "monitor goto end", "print total"])
        self.assert_in_order(output, r"\$1 = 100095", r"\$2 = 100090", "hello, you", r'\$3 = 0x\w+ "you"', r"\$4 = 16",
                             r"\$5 = 8", r"\$6 = 9", "undone", r"\$7 = 100090", "it exits", r"\$8 = 101090")
        before, after, _ = re.findall(r"^\d+:\d+\S*$", output, re.MULTILINE)
        self.assertEqual(before, after)

    def test_goto_and_run(self) -> None:
        there = debug(record_tour(), ["handle SIGUSR1 nostop noprint", f"break {place('in a helper')}", "continue",
                                      "monitor when"]).split()[-1]
        self.assert_in_order(debug(record_tour(), [], "--at", there), at("tour", "in a helper"))
        output = debug(record_tour(), [f"monitor goto {there}", "backtrace", "monitor goto 0:1+99999999",
                                       "monitor when", "break square", "run"])
        self.assert_in_order(output, at("tour", "in a helper"), "start_thread", "cannot go to", re.escape(there),
                             r"square \(x=3\)")

    def test_ctrl_c(self) -> None:
        # The condition is tested 18 million times, so this move is long on any machine.
        command = debug_command(record(build("busy"), "60"), [
            "break end_round", "continue", "delete", f"break {line_of('busy', 'hot')} if rounds < 0", "continue"])
        session = self.start(*command)
        assert session.stdout and session.stderr
        next(line for line in session.stderr if b"through the recording" in line)
        os.killpg(session.pid, signal.SIGINT)
        self.assertIn(b"SIGINT", session.communicate()[0])


class DailyUseTest(Case):
    def test_a_rebuilt_program_has_pretty_printers_and_opens_quietly(self) -> None:
        directory = Path(tempfile.mkdtemp(dir=DIRECTORY))
        (directory / "a.cpp").write_text("#include <vector>\nint main() { std::vector v{1, 2}; __builtin_trap(); }")
        run("c++", "-g", "-std=c++17", "-o", directory / "a", directory / "a.cpp")
        recording = record(str(directory / "a"))
        shutil.copy("/bin/true", directory / "a")
        output = run(SKIDLESS, "debug", recording.path, "--at", "end", "--gdb", GDB, "--", "-nx", "-ex",
                     "print v").stdout
        self.assert_in_order(output, "a is not the recorded file", r"std::vector of length 2, capacity 2 = \{1, 2\}")
        self.assertLessEqual(output.split("$1")[0].count("\n"), 4, output)

    def test_an_unfinished_call_leads_to_its_own_thread(self) -> None:
        recording = record(build("sharing", "-w"))
        events = json.loads(run(SKIDLESS, "trace", "events", "--json", recording.path).stdout)["events"]
        calls = [event for event in events if "<unfinished" in event["text"]][:4]
        asks = ["python print('at', gdb.selected_thread().ptid[1], gdb.selected_frame().pc())"]
        output = debug(recording,
                       asks + [each for call in calls[1:] for each in (f"monitor goto {call['position']}", *asks)],
                       "--at", calls[0]["position"])
        self.assertEqual(re.findall("^at .*", output, re.MULTILINE),
                         [f"at {call['tid']} {call['pc'] + 2}" for call in calls])

    def test_hits_that_gdb_passes_are_the_same_both_ways(self) -> None:
        note = ("python class P(gdb.Breakpoint): stop = lambda _: print('hit', gdb.selected_thread().ptid[1], "
                "*map(gdb.parse_and_eval, ['own', 'round', '(int)neighbours[own]']))")
        for point, values in (("'visit'", 600), ("'neighbours', gdb.BP_WATCHPOINT", 594)):
            output = debug(record(build("sharing", "-w")), [note, "tbreak main", "continue", f"python P({point})",
                                                            "continue", r"echo turn\n", "reverse-continue"])
            forward, backward = (re.findall(r"^hit \d+ \d+ \d+" + (".*" if values == 600 else ""), half, re.MULTILINE)
                                 for half in output.split("turn\n"))
            self.assertEqual(len(forward), values, output[:2000])
            self.assertEqual(forward, backward[::-1])

    def test_a_call_prints_at_once_though_stdout_was_a_pipe(self) -> None:
        output = debug(record_tour(), [f"break {place('sum')}", "continue", 'call (void)printf("%d apples", 6 * 7)'])
        self.assertIn("42 apples", output)

    def test_catches_system_calls_and_execs(self) -> None:
        output = debug(record("env", build("shop", "-w")), [
            "catch exec", "continue", "catch syscall pipe2 write", "continue", "continue", "continue", "continue",
            "print $rax", "reverse-continue", "reverse-continue"])
        self.assert_in_order(output, r"exec'd .*shop", "call to syscall pipe2", "returned from syscall pipe2",
                             "call to syscall write", "returned from syscall write", r"\$1 = 4",
                             "call to syscall write",
                             "call to syscall pipe2")


class FamilyTest(Case):
    def test_catches_a_fork_and_follows_either_side(self) -> None:
        recording = record(build("family"), build("stores"))
        first, second, _ = re.findall(r"^\d+$", recording.output, re.MULTILINE)
        output = debug(recording, ["break abort", "catch fork", "continue", "continue", "set follow-fork-mode child",
                                   "continue", "print child_number", "continue", "reverse-continue",
                                   "reverse-continue"],
                       "-p", str(pid_of(recording)))
        self.assert_in_order(output, f"forked process {first}", f"forked process {second}", "Breakpoint 1", r"\$1 = 2",
                             "SIGABRT", "Breakpoint 1", "history")

    def test_follows_a_shell_into_its_program(self) -> None:
        recording = record("sh", "-c", f"'{build('overwrite')}' self; true")
        output = debug(recording, ["set follow-fork-mode child", "continue", "backtrace"], "-p", str(pid_of(recording)))
        self.assert_in_order(output, "executing new program: .*overwrite", "SIGSEGV", "main .*overwrite.c")

    def test_siginfo_has_the_code_and_the_sender(self) -> None:
        output = debug(record_tour(), ["continue", "print $_siginfo.si_code", "info inferiors",
                                       "print $_siginfo._sifields._kill.si_pid"])
        self.assertRegex(output, r"(?s)\$1 = -6.*process (\d+) .*\$2 = \1\n")
        self.assertIn("$1 = 1", debug(record(build("overwrite"), "self"), ["continue", "print $_siginfo.si_code"]))


class EditorTest(Case):
    def test_the_launch_json_of_the_manual(self) -> None:
        manual = (Path(__file__).parents[3] / "docs/guide/debug.md").read_text()
        launch = json.loads(manual.split("```json")[1].split("```")[0])["configurations"][0]
        _, address = self.listen(record(build("overwrite"), "self"), "0")
        self.assertRegex(launch["miDebuggerServerAddress"], r"^localhost:\d+$")
        commands = [
            *(each["text"] for each in launch["setupCommands"]), f"-file-exec-and-symbols {build('overwrite')}",
            f"-target-select remote {address}", "-break-insert -f main", "-exec-continue", "-thread-info", "-exec-next",
            "-exec-continue", "-break-watch table.pointer", "-exec-continue --reverse", "-stack-list-frames",
            "-stack-list-variables --simple-values", "-exec-next --reverse", "-exec-finish --reverse"]
        gdb = self.start(GDB, "-nx", "-q", "--interpreter=mi")
        assert gdb.stdin and gdb.stdout
        output = ""
        for command in commands:
            gdb.stdin.write(command.encode() + b"\n")
            gdb.stdin.flush()
            last = (b"^error", b"*stopped") if command.startswith("-exec") else (b"^",)
            for line in gdb.stdout:
                output += line.decode()
                if line.startswith(last):
                    break
        self.assertNotIn("^error", output)
        self.assert_in_order(output, "breakpoint-hit", "end-stepping-range", 'signal-name="SIGSEGV"',
                             f'watchpoint-trigger.*line="{line_of("overwrite", "guilty")}"', 'func="main"',
                             'name="i",type="long",value="4"', "end-stepping-range", r'\*stopped.*func="main"')

    def test_gdb_by_itself_through_a_pipe(self) -> None:
        output = run(GDB, "-nx", "-batch", "-ex", f"target remote | '{SKIDLESS}' serve '{record_tour().path}'",
                     "-ex", "break square", "-ex", "continue", "-ex", "monitor goto end",
                     "-ex", "maintenance flush register-cache", "-ex", "print total", "-ex", "reverse-continue",
                     "-ex", "reverse-continue").stdout
        self.assert_in_order(output, r"square \(x=3\)", r"\$1 = 101090", "SIGUSR1", r"square \(x=9\)")


if __name__ == "__main__":
    unittest.main()
