"""The commands that `skidless debug` adds to gdb. It runs inside gdb, which knows the symbols and the values.

The server finds the places that an answer is about, by `monitor find`, and this goes to each.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import gdb  # type: ignore[import]

Row = dict[str, Any]

JSON_FORMAT = 1
DEEPEST_STACK = 32
ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
QUERY_SETTINGS = {"breakpoint always-inserted": "on", "breakpoint pending": "on", "print inferior-events": "off",
                  "scheduler-locking": "off", "suppress-cli-notifications": "on", "width": "0", "height": "0"}


class Refusal(Exception):
    def __init__(self, what: str, cause: str = "", remedy: str = "") -> None:
        lines = [f"skidless: {what}", cause and f"  cause:  {cause}", remedy and f"  remedy: {remedy}"]
        super().__init__("\n".join(printable(line) for line in lines if line))


def printable(text: str) -> str:
    return re.sub("[\0-\x1f\x7f-\x9f\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) & 0xff:02x}", text)


def run(command: str) -> str:
    return str(gdb.execute(command, to_string=True))


def position() -> str:
    return run("monitor when").strip()


def thread_id() -> int:
    return int(gdb.selected_thread().ptid[1])


def go_to(place: str, thread: int = 0) -> None:
    said = run(f"monitor goto {place} {thread}")
    # The server answers this `continue` in place.
    if not said or "interrupted" in said:
        for command in ("maintenance flush register-cache", "continue", "sharedlibrary"):
            run(command)
    if said:
        raise Refusal(said.splitlines()[0].removeprefix("skidless: "))


def find(kind: str, limit: int = 1, arguments: str = "") -> list[Row]:
    findings = [json.loads(line) for line in run(f"monitor find {kind} {limit:x} {arguments}").splitlines()]
    if findings and "error" in findings[-1]:
        raise Refusal(*(findings[-1][key] for key in ("error", "cause", "remedy")))
    return findings


def shown(value: Callable[[], Any]) -> str:
    try:
        return printable(value().format_string(pretty_structs=False, pretty_arrays=False, deref_refs=True))
    except gdb.error as error:
        return printable(f"<{error}>")


def frames() -> Iterator[Any]:
    frame = gdb.newest_frame()
    while frame is not None:
        yield frame
        frame = frame.older()


def stack() -> list[Row]:
    found = []
    for frame in itertools.islice(frames(), DEEPEST_STACK):
        line = frame.find_sal()
        found.append({"function": frame.name() and printable(frame.name()), "pc": frame.pc(),
                      "file": printable(line.symtab.filename) if line.symtab else None, "line": line.line or None})
    return found


def visit(finding: Row, **more: Any) -> Row:
    go_to(finding["position"], finding["thread"])
    return {"position": finding["position"], "thread": finding["thread"], **more, "stack": stack()}


def hits_of(location: str) -> Generator[bool, None, None]:
    """Runs the whole process. At each stop, says whether that is at the location, or else at another breakpoint."""
    go_to("start")
    stops: list[Any] = []
    # At an internal one, gdb would hide the frame of an inlined call.
    point = gdb.Breakpoint(location)
    gdb.events.stop.connect(stops.append)
    try:
        for count in itertools.count():
            run("continue")
            stop = stops.pop()
            if isinstance(stop, gdb.SignalEvent):
                raise KeyboardInterrupt
            if not isinstance(stop, gdb.BreakpointEvent):
                break
            yield point in stop.breakpoints
        if count == 0 and point.pending:
            raise Refusal(f"cannot find '{location}'", "no file of the process has such a function or line",
                          "build with -g, or choose another process with -p")
    finally:
        gdb.events.stop.disconnect(stops.append)
        point.delete()


def arguments_of(frame: Any) -> dict[str, str]:
    if frame.function() is None:
        return {name: hex(int(frame.read_register(name)) % 2**64) for name in ARGUMENT_REGISTERS}
    block = frame.block()
    while block.function is None:
        block = block.superblock
    return {symbol.name: shown(lambda: symbol.value(frame)) for symbol in block if symbol.is_argument}


def is_in_general_registers(kind: Any) -> bool:
    kind = kind.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        return all(is_in_general_registers(member.type) for member in kind.fields())
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return is_in_general_registers(kind.target())
    return kind.code not in (gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_COMPLEX)


def returned_value(kind: Any, language: str) -> str | None:
    """By the psABI. Where a small object goes depends on more than gdb tells a script, unless it is C's."""
    frame = gdb.newest_frame()
    words = [int(frame.read_register(name)) % 2**64 for name in ("rax", "rdx")]
    if kind is None:
        return hex(words[0])
    code = kind.strip_typedefs().code
    if code == gdb.TYPE_CODE_VOID or kind.sizeof == 0:
        return None
    if code == gdb.TYPE_CODE_FLT and kind.sizeof <= 8:
        words = [int(frame.read_register("xmm0")["v2_int64"][0]) % 2**64]
    elif code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) and kind.sizeof > 16:
        return shown(gdb.Value(words[0]).cast(kind.pointer()).dereference)
    elif code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) and language != "c" or not is_in_general_registers(kind):
        return "?"
    return shown(lambda: gdb.Value(b"".join(word.to_bytes(8, "little") for word in words), kind))


def place_of(frame: Any) -> tuple[int, int, int]:
    return thread_id(), frame.pc(), int(frame.read_register("rsp"))


def calls(limit: int, function: str) -> list[Row]:
    rows: list[Row] = []
    open_calls: dict[tuple[int, int, int], list[tuple[Row, Any, str]]] = {}
    returns: dict[int, Any] = {}
    with contextlib.ExitStack() as cleanup:
        for is_call in cleanup.enter_context(contextlib.closing(hits_of(function))):
            frame = gdb.newest_frame()
            for row, kind, language in open_calls.pop(place_of(frame), []):
                row["returned"] = returned_value(kind, language)
            if len(rows) == limit and not open_calls:
                break
            if not is_call or len(rows) == limit:
                continue
            rows.append({"position": position(), "thread": thread_id(), "function": printable(frame.name() or "??"),
                         "arguments": arguments_of(frame), "returned": None})
            caller = next((each for each in itertools.islice(frames(), 1, None) if each.type() != gdb.TAILCALL_FRAME),
                          None)
            if caller is None or frame.type() == gdb.INLINE_FRAME:
                continue
            symbol = frame.function()
            open_calls.setdefault(place_of(caller), []).append(
                (rows[-1], symbol and symbol.type.target(), gdb.current_language() if symbol else ""))
            if caller.pc() not in returns:
                returns[caller.pc()] = gdb.Breakpoint(f"*{caller.pc():#x}", internal=True)
                cleanup.callback(returns[caller.pc()].delete)
    return rows


def line(limit: int, location: str, *expressions: str) -> list[Row]:
    def value_of(expression: str) -> str:
        text = shown(lambda: gdb.parse_and_eval(expression))
        if "(" in expression or "=" in expression:
            run("monitor undo")
        return text

    with contextlib.closing(hits_of(location)) as hits:
        return [{"position": position(), "thread": thread_id(),
                 "values": {each: value_of(each) for each in expressions}}
                for _ in itertools.islice(hits, limit)]


def evaluate(expression: str) -> Any:
    try:
        return gdb.parse_and_eval(expression)
    except gdb.error as error:
        raise Refusal(f"cannot work out '{expression}'", str(error), "go to where it is in scope, as with --at")


def writes(limit: int, expression: str) -> list[Row]:
    value = evaluate(expression)
    if value.address is None and value.type.strip_typedefs().code not in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
        raise Refusal(f"cannot look for the writes to '{expression}'", "it is not in memory", "give an address")
    address = int(value if value.address is None else value.address)
    kind = gdb.selected_inferior().architecture().integer_type(64) if value.address is None else value.type
    rows = []
    for finding in find("writes", limit, f"{address % 2**64:x} {kind.sizeof:x}"):
        rows.append(visit(finding, value=None))
        if len(contents := bytes.fromhex(finding["bytes"])) == kind.sizeof:
            rows[-1]["value"] = shown(lambda: gdb.Value(contents, kind))
    return rows


def heap(limit: int, expression: str) -> list[Row]:
    value = evaluate(expression)
    if value.type.strip_typedefs().code not in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR):
        raise Refusal(f"cannot look for '{expression}' in the heap", "it is no address", "give a pointer")
    return [visit(finding, action="allocated" if finding["kind"] == "allocation" else "freed",
                  address=finding["address"], size=finding["size"])
            for finding in find("heap", limit, f"{int(value) % 2**64:x}")]


def output(limit: int, text: str, kind: str = "output") -> list[Row]:
    return [{**{key: finding[key] for key in ("position", "thread", "pid", "fd")},
             "text": printable(bytes.fromhex(finding["bytes"]).decode(errors="surrogateescape"))}
            for finding in find(kind, limit, text.encode(errors="surrogateescape").hex())]


def races(limit: int) -> list[Row]:
    findings = find("races", limit)
    sides = {}
    for _, index in sorted((order_of(finding["position"]), index) for index, finding in enumerate(findings)):
        finding = findings[index]
        symbol = re.match(r"(.*) in section", run(f"info symbol {finding['address']:#x}"))
        sides[index] = visit(finding, access=finding["kind"], address=finding["address"], size=finding["size"],
                             symbol=symbol and printable(symbol[1]))
    return [{**sides[index + 1], "earlier": sides[index]} for index in range(0, len(findings), 2)]


def ending(limit: int) -> list[Row]:
    go_to("end")
    said = run("monitor ending").strip().removeprefix("skidless: ")
    is_killed = "(KILL)" in said or "recording" in said
    rows = []
    for thread in sorted(gdb.selected_inferior().threads(), key=lambda each: int(each.num)) if is_killed else [None]:
        if thread is not None:
            thread.switch()
        rows.append({"position": position(), "thread": thread_id(), "stack": stack(),
                     "text": "the thread is here when the run is ended." if is_killed else said})
    return rows[:limit]


def order_of(place: str) -> list[int]:
    return [int(number) for number in re.split("[:+]", place)]


def pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{printable(name)}={value}" for name, value in values.items())


def describe_access(row: Row) -> str:
    symbol = f" <{row['symbol']}>" if row["symbol"] else ""
    return f"{row['access']} of {row['size']} bytes at {row['address']:#x}{symbol}"


@dataclass
class Kind:
    answer: Callable[..., list[Row]]
    operands: str
    describe: Callable[[Row], str]
    limit: int = 1000


KINDS = {
    "calls": Kind(calls, "FUNCTION", lambda row: f"{row['function']}({pairs(row['arguments'])})" +
                  ("" if row["returned"] is None else f" = {row['returned']}")),
    "line": Kind(line, "FILE:LINE [EXPRESSION...]", lambda row: pairs(row["values"])),
    "writes": Kind(writes, "VARIABLE|ADDRESS", lambda row: f"= {row['value'] or '(not mapped)'}"),
    "heap": Kind(heap, "ADDRESS", lambda row: f"{row['action']} {row['size']} bytes at {row['address']:#x}"),
    "output": Kind(output, "TEXT", lambda row: f"fd {row['fd']}: {row['text']}"),
    "races": Kind(races, "", describe_access, limit=20),
    "ending": Kind(ending, "", lambda row: str(row["text"])),
}


def table(kind: Kind, rows: list[Row]) -> str:
    lines = [("position", "thread", "what")]
    for row in rows:
        for side, start in [(row["earlier"], ""), (row, "races with ")] if "earlier" in row else [(row, "")]:
            lines.append((side["position"], str(side["thread"]), start + kind.describe(side)))
            for frame in side.get("stack", []):
                source = f" at {frame['file']}:{frame['line']}" if frame["file"] else ""
                lines.append(("", "", f"  {frame['function'] or hex(frame['pc'])}{source}"))
    first, second = (max(len(each[column]) for each in lines) for column in (0, 1))
    return "".join(f"{place:<{first}}  {thread:>{second}}  {what}".rstrip() + "\n" for place, thread, what in lines)


@dataclass
class Question:
    words: list[str]
    as_json: bool = False
    limit: int | None = None
    # Those of the command line.
    flags: set[str] = field(default_factory=set)

    @staticmethod
    def parse(words: list[str]) -> Question:
        question = Question(words)
        while words and words[0].startswith("--"):
            option = words.pop(0)
            if option == "--limit" and words and re.fullmatch("[1-9][0-9]{0,17}", words[0]):
                question.limit = int(words.pop(0))
            elif option == "--json":
                question.as_json = True
            elif option in ("--placed", "--own"):
                question.flags.add(option)
            else:
                raise Refusal(f"cannot use {option} like that", remedy="use --json, or --limit with a number from 1 up")
        if not words or words[0] not in KINDS:
            raise Refusal("cannot read the query", remedy=f"ask for one of {', '.join(KINDS)}")
        operands = KINDS[words[0]].operands
        if (len(words) > 1) != bool(operands) or (len(words) > 2 and "..." not in operands) or "" in words:
            raise Refusal("cannot read the query", remedy=f"write it like: query {words[0]} {operands}")
        return question

    def go_to_its_scope(self) -> None:
        """A number or a global's name needs no second replay."""
        if self.words[0] not in ("writes", "heap") or re.fullmatch("0x[0-9a-fA-F]+|[0-9]+", self.words[1]):
            return
        go_to(find("entry")[0]["position"])
        if self.words[0] == "writes" and re.fullmatch(r"[\w:.]+(\[\d+\])?", self.words[1]):
            with contextlib.suppress(gdb.error):
                whole = gdb.parse_and_eval(self.words[1].partition("[")[0])
                if "[" not in self.words[1] or whole.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY:
                    return
        go_to("end")

    def answer(self) -> str:
        name, *operands = self.words
        kind = KINDS[name]
        limit = self.limit or kind.limit
        if name == "output" and "--own" in self.flags:
            operands.append("own-output")
        # One more tells whether there are more.
        rows = kind.answer(limit + 1, *operands)
        is_complete, rows = len(rows) <= limit, rows[:limit]
        if self.as_json:
            return json.dumps({"format": JSON_FORMAT, "kind": name, "complete": is_complete, "rows": rows},
                              indent=2) + "\n"
        if not rows:
            return "Nothing was found.\n"
        return table(kind, rows) + ("" if is_complete else f"There are more than these {limit}: raise --limit.\n")


@contextlib.contextmanager
def querying() -> Iterator[None]:
    """The user's own breakpoints and settings must not get in the way."""
    with contextlib.ExitStack() as cleanup:
        # gdb prints some of what it says at a stop past any redirection of its own.
        gdb.flush()
        for fd in (1, 2):
            kept, nothing = os.dup(fd), os.open(os.devnull, os.O_WRONLY)
            os.dup2(nothing, fd)
            os.close(nothing)
            cleanup.callback(os.close, kept)
            cleanup.callback(os.dup2, kept, fd)
        cleanup.callback(gdb.flush)
        for name, value in QUERY_SETTINGS.items():
            old = gdb.parameter(name)
            run(f"set {name} {value}")
            spelled = {True: "on", False: "off"}[old] if isinstance(old, bool) else old
            cleanup.callback(run, f"set {name} {spelled or ('auto' if name.startswith('break') else 'unlimited')}")
        for point in gdb.breakpoints():
            cleanup.callback(setattr, point, "enabled", point.enabled)
            point.enabled = False
        run("monitor querying on")
        cleanup.callback(run, "monitor querying off")
        yield


def query(argument: str) -> None:
    """Ask the recording a question. Each row has a position for `monitor goto`.

Usage: query [--json] [--limit ROWS] KIND...
  calls FUNCTION                   every call, with its arguments and what it returned
  line FILE:LINE [EXPRESSION...]   every execution, with those values
  writes VARIABLE|ADDRESS          every write, with the value and the stack
  heap ADDRESS                     where it was allocated and freed
  output TEXT                      when it was written, by any process
  races                            the data races, with both stacks
  ending                           the stack of the crash or the exit, or those of a hang"""
    question = Question.parse(gdb.string_to_argv(argument))
    level = gdb.selected_frame().level()
    place = position(), thread_id()
    with querying():
        try:
            text = question.answer()
        finally:
            go_to(*place)
            next(itertools.islice(frames(), level, None), gdb.newest_frame()).select()
    gdb.write(text)


def answer_command_line(words_in_hex: list[str], fd: int) -> None:
    """For `skidless query`. It ends gdb."""
    status = 0
    try:
        question = Question.parse([bytes.fromhex(word).decode(errors="surrogateescape") for word in words_in_hex])
        with querying():
            if "--placed" not in question.flags:
                question.go_to_its_scope()
            text = question.answer()
        with os.fdopen(fd, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except KeyboardInterrupt:
        status = 130
    except (Refusal, gdb.error, OSError, UnicodeError) as error:
        os.write(2, f"{error if isinstance(error, Refusal) else Refusal('cannot answer', str(error))}\n".encode())
        status = 125
    os._exit(status)


checkpoints: dict[int, tuple[str, int]] = {}


def when(argument: str) -> None:
    """Print the position."""
    gdb.write(position() + "\n")


def checkpoint(argument: str) -> None:
    """Remember this position under a number, for `restart`."""
    number = max(checkpoints, default=0) + 1
    checkpoints[number] = position(), thread_id()
    gdb.write(f"Checkpoint {number} at {checkpoints[number][0]}\n")


def checkpoint_named(argument: str) -> int:
    if not argument.isdecimal() or int(argument) not in checkpoints:
        raise Refusal(f"there is no checkpoint '{argument}'", remedy="see `info checkpoints`")
    return int(argument)


def restart(argument: str) -> None:
    """Go to the checkpoint of that number."""
    gdb.execute("monitor goto {} {}".format(*checkpoints[checkpoint_named(argument)]))


def list_checkpoints(argument: str) -> None:
    """List the checkpoints."""
    gdb.write("".join(f"{number}  {place}\n" for number, (place, _) in checkpoints.items()) or "No checkpoints.\n")


def delete_checkpoint(argument: str) -> None:
    """Forget the checkpoint of that number."""
    del checkpoints[checkpoint_named(argument)]


def define(name: str, action: Callable[[str], None]) -> None:
    class Command(gdb.Command):  # type: ignore[misc]
        __doc__ = action.__doc__

        def invoke(self, argument: str, from_tty: bool) -> None:
            self.dont_repeat()
            try:
                action(argument)
            except (Refusal, gdb.error) as error:
                raise gdb.GdbError(str(error))

    Command(name, gdb.COMMAND_RUNNING, gdb.COMPLETE_EXPRESSION)


for command_name, command_action in {"query": query, "when": when, "checkpoint": checkpoint, "restart": restart,
                                     "info checkpoints": list_checkpoints,
                                     "delete checkpoint": delete_checkpoint}.items():
    define(command_name, command_action)
