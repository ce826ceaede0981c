"""Drives real lldb."""

import os
import shutil
import tempfile
import unittest

from support import DIRECTORY, SKIDLESS, Case, build, line_of, record, record_tour, run


class LldbTest(Case):
    def lldb(self, program: str, address: str, *commands: str) -> str:
        words = [word for command in (f"gdb-remote {address}", *commands) for word in ("-o", command)]
        return run("lldb", "--no-lldbinit", "--batch", program, *words).stdout

    def test_breaks_steps_and_shows_stacks(self) -> None:
        server, address = self.listen(record_tour(), "0")
        output = self.lldb(build("tour"), address, "process handle SIGUSR1 --stop false",
                           "breakpoint set --name square", "continue", "bt", "next",
                           "frame variable result", "finish", "next", "stepi",
                           "breakpoint delete 1", "breakpoint set --name marker", "continue", "bt all",
                           "process plugin packet monitor when")
        self.assert_in_order(output, "stop reason = breakpoint 1.1", r"frame #0: .*square\(x=3\)", "frame #1: .*main",
                             "step over", "result = 9", "step out", f"tour.c:{line_of('tour', 'second call')}",
                             "instruction step into", "stop reason = breakpoint 2.1", "frame #1: .*helper",
                             "start_thread", r"0:\d+")
        self.assertEqual(server.wait(), 0)

    def test_calls_after_moves_and_follows_a_jump(self) -> None:
        _, address = self.listen(record_tour(), "0")
        output = self.lldb(build("tour"), address, "breakpoint set --name square", "continue", "expression add(1000)",
                           "continue", "expression add(2000)", "process plugin packet monitor goto end", "continue",
                           "bt")
        self.assert_in_order(output, "= 1000", r"square\(x=9\)", "= 2000", "frame #0: .*_exit")

    def test_reads_a_deleted_program_from_its_extracted_copy(self) -> None:
        directory = tempfile.mkdtemp(dir=DIRECTORY)
        program = shutil.copy(build("overwrite"), directory)
        recording = record(program, "self")
        os.remove(program)
        self.assertIn("trace extract", run(SKIDLESS, "serve", recording.path).stdout)
        files = f"{directory}/files"
        self.assertIn(files + program, run(SKIDLESS, "trace", "extract", recording.path, "-o", files).stdout.split())
        self.assertEqual(run(SKIDLESS, "trace", "extract", recording.path, "-o", files).returncode, 125)
        _, address = self.listen(recording, "0", "--at", "end")
        output = run("lldb", "--no-lldbinit", "--batch", files + program, "-o",
                     f"target modules search-paths add / {files}/",
                     "-o", f"gdb-remote {address}", "-o", "image list", "-k", "image list").stdout
        self.assert_in_order(output, f"overwrite.c:{line_of('overwrite', 'crashes')}", f"{files}/.*libc")

    def test_watches(self) -> None:
        _, address = self.listen(record(build("overwrite"), "thread"), "0")
        output = self.lldb(build("overwrite"), address, "breakpoint set --name main", "continue",
                           "watchpoint set variable table.pointer", "continue", "continue")
        self.assert_in_order(output, "stop reason = watchpoint 1", "fill", "SIGSEGV")


if __name__ == "__main__":
    unittest.main()
