#!/usr/bin/env python3
"""Fails if a file includes a room that its own room does not name after USES.

A room is a folder whose CMakeLists.txt calls skidless_room (see cmake/Rooms.cmake). A file belongs to
the innermost room around it. Every room may include base. USES is not transitive.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path

SOURCE_SUFFIXES = {".c", ".cpp", ".h", ".inc", ".S"}
ROOM_CALL = re.compile(r"\bskidless_room\s*\(([^)]*)\)")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


@dataclass(frozen=True)
class Room:
    name: str
    uses: frozenset[str]

    def may_include(self, other: Room) -> bool:
        return other.name in {self.name, "base", *self.uses}


def read_room(cmake_lists: Path) -> Room | None:
    call = ROOM_CALL.search(re.sub(r"#.*", "", cmake_lists.read_text()))
    if call is None:
        return None
    name, *words = call[1].split()
    from_uses = list(dropwhile(lambda word: word != "USES", words))
    return Room(name, frozenset(takewhile(lambda word: word not in {"SOURCES", "LINKS"}, from_uses[1:])))


def room_of(file: Path, rooms: dict[Path, Room]) -> Room | None:
    return next((rooms[folder] for folder in file.parents if folder in rooms), None)


def included_files(file: Path, src: Path) -> Iterator[tuple[int, Path]]:
    """Yields the line and the target of each include that is not the system's."""
    for number, line in enumerate(file.read_text().splitlines(), start=1):
        if include := INCLUDE.match(line):
            candidates = (folder / include[1] for folder in (file.parent, src))
            if target := next((path for path in candidates if path.is_file()), None):
                yield number, target.resolve()


def violations(src: Path) -> Iterator[str]:
    rooms = {lists.parent: room for lists in src.rglob("CMakeLists.txt") if (room := read_room(lists))}
    if not rooms:
        yield f"{src}: has no rooms"
    for file in sorted(path for path in src.rglob("*") if path.suffix in SOURCE_SUFFIXES):
        room = room_of(file, rooms)
        if room is None:
            yield f"{file}: is in no room; call skidless_room in its folder's CMakeLists.txt"
            continue
        for line, target in included_files(file, src):
            other = room_of(target, rooms)
            if other is None:
                yield f"{file}:{line}: includes {target}, which is in no room"
            elif not room.may_include(other):
                yield f"{file}:{line}: {room.name} includes {other.name}, which is not in its USES line"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("src", type=Path, nargs="?", default=Path(__file__).parent.parent / "src")
    found = list(violations(parser.parse_args().src.resolve()))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
