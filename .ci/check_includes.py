#!/usr/bin/env python3
"""Checks that the includes of src/ follow the architecture.

A library is a directory whose CMakeLists.txt calls skidless_library (see cmake/Libraries.cmake). It may
include base, and the libraries that it names after USES, which is not transitive. The two executables
share only common/. The runtime's threads share one thread-local block, so it must do without errno,
stdio and thread_local.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from pathlib import Path

SOURCE_SUFFIXES = {".c", ".cpp", ".h", ".inc", ".S"}
LIBRARY_CALL = re.compile(r"\bskidless_library\s*\(([^)]*)\)")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\])*"')
NOT_IN_RUNTIME = re.compile(r"\b(?:errno|thread_local|stdin|stdout|stderr|f?printf|f?puts|malloc)\b")
# A step of the build, and no part of the runtime.
BUILD_TOOLS = {Path("runtime/main/rebase.cpp")}

Libraries = dict[Path, set[Path]]


def read_libraries(src: Path) -> Libraries:
    """Returns what each library uses. All paths start in src/."""
    libraries: Libraries = {}
    for lists in src.rglob("CMakeLists.txt"):
        if call := LIBRARY_CALL.search(re.sub(r"#.*", "", lists.read_text())):
            from_uses = list(dropwhile(lambda word: word != "USES", call[1].split()))[1:]
            uses = takewhile(lambda word: not word.isupper(), from_uses)
            libraries[lists.parent.relative_to(src)] = {Path("base"), *map(Path, uses)}
    return libraries


def library_of(file: Path, libraries: Libraries) -> Path | None:
    return next((directory for directory in file.parents if directory in libraries), None)


def included_file(line: str, file: Path, src: Path) -> Path | None:
    """Returns None for a header of the system."""
    include = INCLUDE.match(line)
    candidates = [directory / include[1] for directory in (src / file.parent, src)] if include else []
    return next((path.resolve().relative_to(src) for path in candidates if path.is_file()), None)


def file_violations(file: Path, src: Path, libraries: Libraries) -> Iterator[str]:
    library = library_of(file, libraries)
    if library is None:
        yield f"{file}: is in no library; call skidless_library in its directory's CMakeLists.txt"
        return
    is_in_runtime = file.parts[0] == "runtime" and file not in BUILD_TOOLS
    for number, line in enumerate((src / file).read_text().splitlines(), start=1):
        if target := included_file(line, file, src):
            other = library_of(target, libraries)
            if other != library and other not in libraries[library]:
                yield f"{file}:{number}: {library} includes {other or target}, which is not in its USES line"
        elif is_in_runtime and not INCLUDE.match(line):
            if word := NOT_IN_RUNTIME.search(COMMENT_OR_STRING.sub("", line)):
                yield f"{file}:{number}: the runtime must not use {word[0]}"


def violations(src: Path) -> Iterator[str]:
    libraries = read_libraries(src)
    if not libraries:
        yield f"{src}: has no libraries"
    for library, uses in sorted(libraries.items()):
        for other in sorted(uses):
            if other.parts[0] not in {"base", "common", library.parts[0]}:
                yield f"{library}: uses {other}; move what they share to common/"
    for file in sorted(path for path in src.rglob("*") if path.suffix in SOURCE_SUFFIXES):
        yield from file_violations(file.relative_to(src), src, libraries)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("src", type=Path, nargs="?", default=Path(__file__).parent.parent / "src")
    found = list(violations(parser.parse_args().src.resolve()))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
