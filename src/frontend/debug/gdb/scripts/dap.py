"""The Debug Adapter Protocol, for `skidless dap`. It runs inside gdb, which knows the symbols and the values."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import queue
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import gdb  # type: ignore[import]

Message = dict[str, Any]
Children = Callable[[], Iterable[tuple[str, Any]]]

MOST_CHILDREN = 1000
DEEPEST_STACK = 1000
CAPABILITIES = ("supportsStepBack", "supportsConfigurationDoneRequest", "supportsConditionalBreakpoints",
                "supportsFunctionBreakpoints", "supportsDataBreakpoints", "supportsEvaluateForHovers",
                "supportsSteppingGranularity")
MOVES = {"continue": "continue", "reverseContinue": "reverse-continue", "next": "next", "stepIn": "step",
         "stepOut": "finish", "stepBack": "reverse-next"}
WATCHES = {"write": gdb.WP_WRITE, "read": gdb.WP_READ, "readWrite": gdb.WP_ACCESS}
COMPOUNDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION, gdb.TYPE_CODE_ARRAY)


def run(command: str) -> str:
    return str(gdb.execute(command, to_string=True))


def messages_in(stream: BinaryIO) -> Iterator[Message]:
    """Ends with the stream, or at the first thing that is no message."""
    with contextlib.suppress(ValueError, OverflowError, MemoryError):
        while True:
            lines = iter(lambda: stream.readline().strip().lower(), b"")
            headers = {name: value for name, _, value in (line.partition(b":") for line in lines)}
            message = json.loads(stream.read(int(headers.get(b"content-length", b""))))
            if isinstance(message, dict) and message.get("type") == "request":
                yield message


def variables_of(frame: Any) -> Iterator[tuple[str, Any]]:
    block = frame.block() if frame.function() is not None else None
    seen = set()
    while block is not None:
        for symbol in block:
            if (symbol.is_variable or symbol.is_argument) and symbol.name not in seen:
                seen.add(symbol.name)
                yield symbol.name, symbol.value(frame)
        block = None if block.function is not None else block.superblock


def children_of(value: Any) -> Children | None:
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        return children_of(value.referenced_value())
    if printer := gdb.default_visualizer(value):
        return getattr(printer, "children", None)
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return lambda: ((f"[{index}]", value[index]) for index in range(kind.range()[0], kind.range()[1] + 1))
    if kind.code in COMPOUNDS:
        return lambda: ((member.name or "", value[member]) for member in kind.fields() if hasattr(member, "bitpos"))
    if kind.code == gdb.TYPE_CODE_PTR and kind.target().strip_typedefs().code in COMPOUNDS and int(value) != 0:
        return children_of(value.dereference())
    return None


class Adapter:
    def __init__(self, fd: int, stays: bool) -> None:
        self.to_editor = os.fdopen(fd, "wb")
        self.stays = stays
        self.numbers = itertools.count(1)
        self.requests: queue.Queue[Message | None] = queue.Queue()
        self.is_moving = False
        self.has_paused = threading.Event()
        self.stop: Any = None
        self.afterwards: Callable[[], None] | None = None
        self.points: dict[str, list[Any]] = {}
        # These two last until the next move.
        self.frames: list[tuple[Any, Any]] = []
        self.containers: list[Children] = []

    def send(self, kind: str, **fields: Any) -> None:
        body = json.dumps({"seq": next(self.numbers), "type": kind, **fields}).encode()
        self.to_editor.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.to_editor.flush()

    def tell(self, event: str, **body: Any) -> None:
        self.send("event", event=event, body=body)

    def listen(self) -> None:
        """A thread of its own, so that it can interrupt a move."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        for request in itertools.chain(messages_in(open(0, "rb", closefd=False)), [None]):
            self.has_paused.clear()
            self.requests.put(request)
            # The move may not have begun yet.
            interrupts = request is None or request.get("command") in ("pause", "disconnect")
            while interrupts and not self.has_paused.wait(0.05):
                if self.is_moving:
                    os.kill(os.getpid(), signal.SIGINT)

    def serve(self) -> None:
        for setting in ("suppress-cli-notifications on", "breakpoint pending on", "width 0", "height 0", "confirm off"):
            run(f"set {setting}")
        gdb.events.stop.connect(lambda event: setattr(self, "stop", event))
        threading.Thread(target=self.listen, daemon=True).start()
        while True:
            # The interrupt for a pause can come too late for its move.
            with contextlib.suppress(KeyboardInterrupt):
                if (request := self.requests.get()) is None:
                    return
                self.answer(request)
                if request.get("command") == "disconnect":
                    return

    def answer(self, request: Message) -> None:
        command = str(request.get("command"))
        reply = {"request_seq": request.get("seq"), "command": command}
        self.afterwards = None
        try:
            arguments = request.get("arguments") or {}
            if command in MOVES:
                body = self.begin_move(command, arguments)
            elif hasattr(self, f"on_{command}"):
                body = getattr(self, f"on_{command}")(arguments)
            else:
                raise LookupError(f"skidless does not support the request '{command}'")
        except (Exception, KeyboardInterrupt) as error:
            return self.send("response", **reply, success=False, message=str(error))
        self.send("response", **reply, success=True, body=body or {})
        if self.afterwards is not None:
            self.afterwards()

    def begin_move(self, name: str, arguments: Message) -> Message:
        if "threadId" in arguments:
            self.thread(arguments).switch()
        gdb.newest_frame().select()
        is_fine = arguments.get("granularity") == "instruction" and name in ("next", "stepIn", "stepBack")
        self.afterwards = lambda: self.move(MOVES[name] + ("i" if is_fine else ""))
        return {"allThreadsContinued": True}

    def move(self, command: str) -> None:
        self.stop, self.is_moving = None, True
        try:
            said = re.sub("skidless: at .* through the recording\n", "", run(command))
        except (gdb.error, KeyboardInterrupt) as error:
            said = f"{error}\n"
        self.is_moving = False
        if said.strip():
            self.tell("output", category="console", output=said)
        if isinstance(self.stop, gdb.SignalEvent):
            name = self.stop.stop_signal
            return self.tell_stop("pause") if name == "SIGINT" else self.tell_stop("exception", text=name)
        if not isinstance(self.stop, gdb.BreakpointEvent):
            return self.tell_stop("pause" if command.endswith("continue") else "step")
        self.tell_stop("breakpoint" if self.stop.breakpoint.type == gdb.BP_BREAKPOINT else "data breakpoint",
                       hitBreakpointIds=[point.number for point in self.stop.breakpoints if point.is_valid()])

    def tell_stop(self, reason: str, **more: Any) -> None:
        self.frames, self.containers = [], []
        self.tell("stopped", reason=reason, threadId=gdb.selected_thread().ptid[1], allThreadsStopped=True, **more)

    @staticmethod
    def thread(arguments: Message) -> Any:
        for thread in gdb.selected_inferior().threads():
            if thread.ptid[1] == arguments["threadId"]:
                return thread
        raise LookupError(f"there is no thread {arguments['threadId']} here")

    def select_frame(self, arguments: Message) -> Any:
        if arguments.get("frameId"):
            thread, frame = self.frames[arguments["frameId"] - 1]
            thread.switch()
            frame.select()
        return gdb.selected_frame()

    def reference(self, children: Children | None) -> int:
        if children is None:
            return 0
        self.containers.append(children)
        return len(self.containers)

    def describe(self, value: Any) -> Message:
        if not isinstance(value, gdb.Value):
            return {"value": str(value), "variablesReference": 0}
        try:
            return {"value": value.format_string(max_elements=100, max_depth=2), "type": str(value.type),
                    "variablesReference": self.reference(children_of(value))}
        except gdb.error as error:
            return {"value": f"<{error}>", "variablesReference": 0}

    def replace_points(self, group: str, wanted: list[Message], make: Callable[[Message], Any]) -> Message:
        for point in self.points.pop(group, []):
            if point.is_valid():
                point.delete()
        replies = []
        for each in wanted:
            point = None
            try:
                point = make(each)
                point.condition = each.get("condition") or None
            except (gdb.error, RuntimeError) as error:
                if point is not None:
                    point.delete()
                replies.append({"verified": False, "message": str(error)})
                continue
            self.points.setdefault(group, []).append(point)
            replies.append({"id": point.number, "verified": not point.pending})
        return {"breakpoints": replies}

    def on_initialize(self, arguments: Message) -> Message:
        self.afterwards = lambda: self.tell("initialized")
        return dict.fromkeys(CAPABILITIES, True)

    def on_launch(self, arguments: Message) -> None:
        self.stays |= bool(arguments.get("stopOnEntry"))

    on_attach = on_launch

    def on_configurationDone(self, arguments: Message) -> None:
        self.afterwards = lambda: self.tell_stop("entry") if self.stays else self.move("continue")

    def on_pause(self, arguments: Message) -> None:
        self.has_paused.set()

    def on_disconnect(self, arguments: Message) -> None:
        """It only wants a reply."""

    on_setExceptionBreakpoints = on_disconnect

    def on_setBreakpoints(self, arguments: Message) -> Message:
        path = arguments["source"]["path"]
        return self.replace_points(path, arguments.get("breakpoints", []),
                                   lambda each: gdb.Breakpoint(source=path, line=int(each["line"])))

    def on_setFunctionBreakpoints(self, arguments: Message) -> Message:
        return self.replace_points("", arguments["breakpoints"], lambda each: gdb.Breakpoint(function=each["name"]))

    def on_dataBreakpointInfo(self, arguments: Message) -> Message:
        name = arguments["name"]
        self.select_frame(arguments)
        reference = arguments.get("variablesReference")
        children = dict(itertools.islice(self.containers[reference - 1](), MOST_CHILDREN)) if reference else None
        value = gdb.parse_and_eval(name) if children is None else children[name]
        if getattr(value, "address", None) is None:
            return {"dataId": None, "description": f"{name} is not in memory"}
        return {"dataId": f"{int(value.address)}/{value.type.sizeof}", "description": name,
                "accessTypes": list(WATCHES)}

    def on_setDataBreakpoints(self, arguments: Message) -> Message:
        def watch(each: Message) -> Any:
            address, size = map(int, each["dataId"].split("/"))
            run("set language c")
            try:
                return gdb.Breakpoint(f"*(unsigned char (*)[{size}]){address:#x}", gdb.BP_WATCHPOINT,
                                      WATCHES[each.get("accessType", "write")])
            finally:
                run("set language auto")

        return self.replace_points("\0", arguments["breakpoints"], watch)

    def on_threads(self, arguments: Message) -> Message:
        threads = sorted(gdb.selected_inferior().threads(), key=lambda each: int(each.num))
        return {"threads": [{"id": each.ptid[1], "name": each.name or f"thread {each.num}"} for each in threads]}

    def on_stackTrace(self, arguments: Message) -> Message:
        thread = self.thread(arguments)
        thread.switch()
        first = arguments.get("startFrame", 0)
        found = []
        frame = gdb.newest_frame()
        for level in range(first + (arguments.get("levels") or DEEPEST_STACK)):
            if level >= first:
                self.frames.append((thread, frame))
                line = frame.find_sal()
                found.append({"id": len(self.frames), "name": frame.name() or hex(frame.pc()), "line": line.line,
                              "column": 0, "instructionPointerReference": hex(frame.pc())})
                if line.symtab and os.path.exists(path := line.symtab.fullname()):
                    found[-1]["source"] = {"name": os.path.basename(path), "path": path}
            if (frame := frame.older()) is None:
                break
        return {"stackFrames": found}

    def on_scopes(self, arguments: Message) -> Message:
        def registers() -> Iterator[tuple[str, Any]]:
            frame = self.select_frame(arguments)
            return ((each.name, frame.read_register(each)) for each in frame.architecture().registers("general"))

        scopes: dict[str, Children] = {"Locals": lambda: variables_of(self.select_frame(arguments)),
                                       "Registers": registers}
        return {"scopes": [{"name": name, "variablesReference": self.reference(children), "expensive": False}
                           for name, children in scopes.items()]}

    def on_variables(self, arguments: Message) -> Message:
        children = itertools.islice(self.containers[arguments["variablesReference"] - 1](), MOST_CHILDREN)
        return {"variables": [{"name": name, **self.describe(value)} for name, value in children]}

    def on_evaluate(self, arguments: Message) -> Message:
        """In the console it is a command of gdb's, which may move."""
        self.select_frame(arguments)
        if arguments.get("context") != "repl":
            described = self.describe(gdb.parse_and_eval(arguments["expression"]))
            run("monitor undo")
            return {"result": described.pop("value"), **described}
        self.stop = None
        said = run(arguments["expression"])
        if self.stop is not None:
            self.afterwards = lambda: self.tell_stop("goto")
        return {"result": said.rstrip("\n"), "variablesReference": 0}


def serve_editor(stays: bool, fd: int) -> None:
    """It ends gdb."""
    with contextlib.suppress(BrokenPipeError):
        Adapter(fd, stays).serve()
    os._exit(0)
