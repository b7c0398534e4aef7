"""A hash of the source of an agent's own modules, which tells whether its code has changed.

It covers the module that holds the agent and the user's modules that it imports, transitively.
Imports are read from the source, since what a process has loaded depends on what it has run so far.
The standard library and installed packages are left out, except the package of the agent itself.

The hash is None whenever it would be uncertain.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from counterfoil._source.authorship import (
    callers,
    is_context_manager,
    is_installed,
    is_never_own,
    module_of,
)

LOADED_AT = time.time()

# Parsing every file would take seconds in a large project. A false match only adds a file.
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|(?:.*\\\r?\n)*.*)", re.MULTILINE
)


def of_function(function: Callable[..., Any], defined_at: float) -> str | None:
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    if not (code and (source := of_module(function.__module__, defined_at))):
        return None
    # One module may hold two versions of an agent, as a test of a deploy does.
    named = f"{source} {code.co_qualname} {code.co_firstlineno}"
    return hashlib.sha256(named.encode()).hexdigest()[:16]


def calling_module() -> str:
    """The module that is entering a remote task, skipping any context manager around it."""
    for frame in callers(sys._getframe(1)):
        if not (is_never_own(module_of(frame)) or is_context_manager(frame)):
            return module_of(frame)
    return ""


@functools.cache
def of_module(name: str, loaded_at: float = LOADED_AT) -> str | None:
    try:
        return _hash(name, loaded_at)
    except Exception:  # An import hook may raise anything, and no task should stop for it.
        return None


def _hash(name: str, loaded_at: float) -> str | None:
    hashes = []
    for path, source in sources(name):
        status = path.stat()
        if max(status.st_mtime, status.st_ctime) > loaded_at:  # A copy may keep an old mtime.
            return None  # It has been edited since, so it may not be what this process runs.
        hashes.append(hashlib.sha256(source).digest())
    # Paths are left out, since they differ between machines that run the same code.
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()[:16] if hashes else None


def sources(name: str) -> Iterator[tuple[Path, bytes]]:
    """The file of that module, and those of the user's modules that it imports."""
    module = sys.modules.get(name)
    file, package = getattr(module, "__file__", None), getattr(module, "__package__", None) or ""
    if not file or is_never_own(name):
        return  # It was typed at a prompt or in a notebook, or built by the SDK.
    own_package = package.partition(".")[0]
    unread = [(Path(file), package)]
    read: set[Path] = set()
    seen: set[str] = set()
    while unread:
        path, package = unread.pop()
        if (path := path.resolve()) in read:
            continue
        read.add(path)
        yield path, (source := path.read_bytes())
        for imported in set(_imports(source.decode(errors="replace"), package)) - seen:
            seen.add(imported)
            unread += _find(imported, own_package)


def _imports(source: str, package: str) -> Iterator[str]:
    """The full name of each module that it may import."""
    for origin, listed in _IMPORT.findall(re.sub(r"#.*", "", source)):
        for name in re.findall(r"(?:^|,)[\s(\\]*([\w.]+|\*)", listed):
            dotted = f"{origin}{name}" if not origin.strip(".") else f"{origin}.{name}"
            with contextlib.suppress(ImportError):  # A relative import that leads nowhere.
                yield resolve_name(dotted, package)


def _find(name: str, own_package: str) -> Iterator[tuple[Path, str]]:
    """The files that importing it would run, if they are the user's, each with its package.

    Nothing is imported to learn that. A last name that is not a module, as in
    `from module import function`, adds nothing.
    """
    top, *below = name.split(".")
    spec = None if is_never_own(top) or top in ("", "__main__") else find_spec(top)
    if spec is None:
        return
    if spec.submodule_search_locations is None:
        places = [Path(spec.origin or "").with_suffix("")]
    else:
        places = [Path(folder) for folder in spec.submodule_search_locations]
    for place in places:
        if top != own_package and is_installed(place):
            continue
        for depth in range(len(below) + 1):
            names, path = [top, *below[:depth]], place.joinpath(*below[:depth])
            if (file := path / "__init__.py").is_file():
                yield file, ".".join(names)
            elif (file := Path(f"{path}.py")).is_file():
                yield file, ".".join(names[:-1])
