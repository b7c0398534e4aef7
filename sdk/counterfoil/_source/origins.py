"""Origin marks, which let a server tell a new version of a tool from another team's tool.

Each mark is a stored hash. Two definitions of a name have the same owner if they share a mark, and
an ordinary deploy keeps at least one:

    code    the module's name and the function's code, but not the function's name
    source  the module's name and the whole of its file
    place   where that file is on this machine, whatever it now holds
"""

import functools
import hashlib
import inspect
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from counterfoil._source.authorship import closure_values

PLACE_MARK_PREFIX = "place:"

keyed_tools: frozenset[str] = frozenset()
"""The names of this process's tools that have keys. A renamed tool's old name is not among them."""


def origin_mark(kind: str, *facts: object) -> str:
    return f"{kind}:{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def of(function: Callable[..., Any], version: str) -> tuple[str, ...]:
    function = inspect.unwrap(getattr(function, "stands_for", None) or function)
    function = getattr(function, "__func__", function)
    module = getattr(function, "__module__", None) or ""
    if not isinstance(function, FunctionType) or module.partition(".")[0] == "counterfoil":
        # Only its name and its schema are known, as with a tool of an MCP server.
        return (origin_mark("code", version),)
    code = origin_mark("code", module, *_behaviour(function, set()))
    return code, *_of_file(module, getattr(sys.modules.get(module), "__file__", None))


@functools.cache
def _of_file(module: str, file: str | None) -> tuple[str, ...]:
    if not file:
        return ()
    try:
        path = Path(file).resolve()
        source, folder = path.read_bytes(), path.parent.stat()
    except OSError:
        return ()
    # Containers can share a host name and a path, but then they differ in the folder itself.
    place = origin_mark("place", socket.gethostname(), str(path), folder.st_dev, folder.st_ino)
    return origin_mark("source", module, source), place


def _behaviour(function: FunctionType, seen: set[FunctionType]) -> Iterator[object]:
    """Yield its bytecode, and the constants and the functions of its module that it uses."""
    seen.add(function)
    used = list(closure_values(function))
    codes = [function.__code__]
    for code in codes:
        yield code.co_code, code.co_names
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        used += [*code.co_consts, *map(function.__globals__.get, code.co_names)]
    for value in used:
        if type(value) in (str, bytes, int, float):
            yield value
        elif type(value) is FunctionType and value not in seen:
            yield from _behaviour(value, seen) if value.__module__ == function.__module__ else ()
