"""Speaks to `skidless dap` as an editor does."""

import json
import subprocess
import unittest
from typing import Any

from support import GDB, PROGRAMS, SKIDLESS, Case, Recording, build, line_of, record


class Editor:
    def __init__(self, adapter: subprocess.Popen[bytes]) -> None:
        assert adapter.stdin and adapter.stdout
        self.adapter, self.to_adapter, self.from_adapter = adapter, adapter.stdin, adapter.stdout
        self.output = ""
        self.thread = 0

    def receive(self, **wanted: str) -> Any:
        while True:
            size = int(self.from_adapter.readline().removeprefix(b"Content-Length: "))
            self.from_adapter.readline()
            message = json.loads(self.from_adapter.read(size))
            self.output += message["body"]["output"] if message.get("event") == "output" else ""
            if wanted.items() <= message.items():
                return message

    def send(self, command: str, **arguments: Any) -> None:
        body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments}).encode()
        self.to_adapter.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.to_adapter.flush()

    def ask(self, command: str, **arguments: Any) -> Any:
        self.send(command, **arguments)
        reply = self.receive(type="response", command=command)
        assert reply["success"], reply
        return reply["body"]

    def top_frame(self) -> Any:
        return self.ask("stackTrace", threadId=self.thread)["stackFrames"][0]

    def stop(self) -> tuple[str, int]:
        body = self.receive(event="stopped")["body"]
        self.thread = body["threadId"]
        return body["reason"], self.top_frame()["line"]

    def move(self, command: str) -> tuple[str, int]:
        self.ask(command, **({"threadId": self.thread} if self.thread else {}))
        return self.stop()

    def variables(self, of: Any) -> dict[str, Any]:
        return {each["name"]: each
                for each in self.ask("variables", variablesReference=of["variablesReference"])["variables"]}


class DapTest(Case):
    def launch(self, recording: Recording, *options: str) -> Editor:
        editor = Editor(self.start(SKIDLESS, "dap", recording.path, "--gdb", GDB, *options))
        self.assertTrue(editor.ask("initialize", adapterID="skidless")["supportsStepBack"])
        editor.receive(event="initialized")
        editor.ask("launch")
        return editor

    def test_breaks_and_steps_both_ways(self) -> None:
        editor = self.launch(record(build("shop", "-w")))
        loop = line_of("shop", "in the loop")
        points = editor.ask("setBreakpoints", source={"path": str(PROGRAMS / "shop.c")},
                            breakpoints=[{"line": loop, "condition": "i > 0"}, {"line": 1, "condition": "no such"}])
        self.assertEqual([point["verified"] for point in points["breakpoints"]], [True, False])
        self.assertEqual(editor.move("configurationDone"), ("breakpoint", loop))
        self.assertEqual(editor.move("stepIn"), ("step", line_of("shop", "stores")))
        self.assertEqual(editor.move("stepOut")[0], "step")
        self.assertEqual(editor.move("continue"), ("breakpoint", loop))
        self.assertEqual(editor.move("stepBack"), ("step", loop - 1))
        self.assertEqual(editor.move("reverseContinue"), ("breakpoint", loop))
        scope = editor.ask("scopes", frameId=editor.top_frame()["id"])["scopes"][0]
        self.assertEqual(editor.variables(scope)["i"]["value"], "1")
        self.assertEqual(list(editor.variables(editor.variables(scope)["ends"])), ["[0]", "[1]"])
        self.assertIn("= 6", editor.ask("evaluate", expression="query calls factorial", context="repl")["result"])
        editor.stop()
        editor.ask("setBreakpoints", source={"path": str(PROGRAMS / "shop.c")}, breakpoints=[])
        self.assertEqual(editor.move("continue")[0], "pause")
        self.assert_in_order(editor.output, "half a line <&>", "exits here")
        editor.send("goto")
        self.assertFalse(editor.receive(command="goto")["success"])
        editor.ask("disconnect")
        self.assertEqual(editor.adapter.wait(), 0)

    def test_goes_back_from_a_crash_to_the_write_of_another_thread(self) -> None:
        editor = self.launch(record(build("overwrite"), "thread"), "--at", "end")
        self.assertEqual(editor.move("configurationDone"), ("entry", line_of("overwrite", "crashes")))
        table = editor.ask("evaluate", expression="table", context="watch", frameId=editor.top_frame()["id"])
        data = editor.ask("dataBreakpointInfo", variablesReference=table["variablesReference"], name="pointer")
        editor.ask("setDataBreakpoints", breakpoints=[{"dataId": data["dataId"]}])
        self.assertEqual(editor.move("reverseContinue"), ("data breakpoint", line_of("overwrite", "guilty")))
        self.assertEqual(editor.ask("threads")["threads"][1]["id"], editor.thread)

    def test_pauses_and_ends_with_its_input(self) -> None:
        editor = self.launch(record(build("busy"), "60"))
        editor.ask("setBreakpoints", source={"path": str(PROGRAMS / "busy.c")},
                   breakpoints=[{"line": line_of("busy", "hot"), "condition": "rounds < 0"}])
        editor.ask("evaluate", expression="handle all nostop noprint", context="repl")
        editor.ask("configurationDone")
        editor.send("pause")
        self.assertEqual(editor.stop()[0], "pause")
        self.assertNotIn("exits here", editor.output)
        editor.to_adapter.close()
        self.assertEqual(editor.adapter.wait(), 0)


if __name__ == "__main__":
    unittest.main()
