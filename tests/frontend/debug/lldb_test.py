"""Drives real lldb."""

import unittest

from support import Case, build, line_of, record, record_tour, run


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

    def test_watches(self) -> None:
        _, address = self.listen(record(build("overwrite"), "thread"), "0")
        output = self.lldb(build("overwrite"), address, "breakpoint set --name main", "continue",
                           "watchpoint set variable table.pointer", "continue", "continue")
        self.assert_in_order(output, "stop reason = watchpoint 1", "fill", "SIGSEGV")


if __name__ == "__main__":
    unittest.main()
