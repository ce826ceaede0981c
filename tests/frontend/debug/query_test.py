"""`skidless query`, and the commands that gdb gains."""

import json
import unittest
from typing import Any

from support import GDB, SKIDLESS, Case, Recording, build, debug, line_of, record, run


def ask(recording: Recording, *words: str) -> list[Any]:
    done = run(SKIDLESS, "query", recording.path, "--gdb", GDB, "--json", *words)
    assert done.returncode == 0, done.stdout
    return list(json.loads(done.stdout[done.stdout.index("{"):])["rows"])


def lines_in(row: Any, program: str) -> list[int]:
    return [frame["line"] for frame in row["stack"] if str(frame["file"]).endswith(f"{program}.c")]


class QueryTest(Case):
    def setUp(self) -> None:
        super().setUp()
        self.shop = record(build("shop", "-w"))

    def test_calls_have_arguments_and_results(self) -> None:
        rows = ask(self.shop, "calls", "factorial")
        self.assertEqual([(row["arguments"], row["returned"]) for row in rows],
                         [({"n": "3"}, "6"), ({"n": "2"}, "2"), ({"n": "1"}, "1")])
        self.assertIn("factorial (n=2)", debug(self.shop, [], "--at", rows[1]["position"]))
        self.assertEqual([row["returned"] for row in ask(self.shop, "calls", "factorial", "--limit", "1")], ["6"])
        self.assert_in_order(debug(self.shop, ["query calls half", "query calls around"]),
                             r'half\(x=5, why=\w+ "to share"\) = 2.5', r"around\(x=7\) = \{low = 6, high = 8\}")

    def test_a_line_prints_after_the_fact(self) -> None:
        rows = ask(self.shop, "line", f"shop.c:{line_of('shop', 'in the loop')}", "i * 2", "stock = 5", "stock")
        self.assertEqual([list(row["values"].values()) for row in rows], [[f"{i}", "5", "0"] for i in (0, 2, 4)])

    def test_writes_include_the_kernels_and_those_that_change_nothing(self) -> None:
        rows = ask(self.shop, "writes", "stock")
        self.assertEqual([(row["value"], lines_in(row, "shop")[0]) for row in rows],
                         [(value, line_of("shop", "stores")) for value in ("0", "0", "10")] +
                         [("42", line_of("shop", "reads"))])

    def test_a_block_is_followed_from_a_pointer_into_it(self) -> None:
        self.assertEqual([(row["action"], row["size"], *lines_in(row, "shop"))
                          for row in ask(self.shop, "heap", "kept")],
                         [("allocated", 40, line_of("shop", "allocates")), ("freed", 40, line_of("shop", "frees")),
                          ("allocated", 36, line_of("shop", "gets it again"))])

    def test_a_block_is_followed_through_posix_memalign_and_realloc(self) -> None:
        self.assertEqual([(row["action"], row["size"], *lines_in(row, "shop"))
                          for row in ask(self.shop, "heap", "aligned")],
                         [("allocated", 5000, line_of("shop", "aligns")), ("freed", 5000, line_of("shop", "shrinks")),
                          ("allocated", 600, line_of("shop", "shrinks"))])

    def test_output_is_found_across_calls_and_processes(self) -> None:
        recording = record("sh", "-c", f"'{build('shop', '-w')}' >/dev/null; echo a line")
        rows = ask(recording, "output", "a line")
        self.assertEqual(sorted(row["text"] for row in rows), ["a line", "half a line <&>"])
        place = next(row["position"] for row in rows if row["text"] != "a line")
        self.assertIn(f"shop.c:{line_of('shop', 'ends the line')}", debug(recording, ["backtrace"], "--at", place))

    def test_only_what_nothing_orders_is_a_race(self) -> None:
        self.assertEqual(ask(record(build("sharing", "-w")), "races"), [])
        rows = ask(record(build("sharing", "-w"), "race"), "races")
        self.assertNotEqual(rows, [])
        for row in rows:
            self.assertEqual({(side["symbol"], side["access"], *lines_in(side, "sharing"))
                              for side in (row, row["earlier"])},
                             {("unguarded", "write", line_of("sharing", "writes unguarded")),
                              ("unguarded", "read", line_of("sharing", "reads unguarded"))})

    def test_in_gdb_it_leaves_the_session_as_it_was(self) -> None:
        output = debug(self.shop, ["break restock", "continue", "up", "when", "query line restock count", "print i",
                                   "when", "checkpoint", "continue", "restart 1", "when", "restart 2"])
        place = output.split("Checkpoint 1 at ")[1].split()[0]
        self.assertEqual(output.splitlines().count(place), 4, output)
        self.assert_in_order(output, "count=0", "count=10", r"\$1 = 0", "Breakpoint 1, restock", "no checkpoint '2'")
        self.assertEqual(output.count("Program stopped"), 1, output)

    def test_mistakes_are_named(self) -> None:
        for words, named in [(["calls", "nothing"], "such a function"), (["writes", "nothing"], "No symbol"),
                             (["heap"], "heap ADDRESS"), (["weather"], "none of"), (["races", "-n", "0"], "from 1 up")]:
            done = run(SKIDLESS, "query", self.shop.path, *words)
            self.assertEqual(done.returncode, 125, done.stdout)
            self.assertIn(named, done.stdout)


if __name__ == "__main__":
    unittest.main()
