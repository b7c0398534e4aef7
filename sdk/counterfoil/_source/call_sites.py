"""Identifies where a tool was called, so that a retry can spot that call with new arguments."""

import functools
import itertools
import linecache
import sys
import zlib
from types import FrameType

from counterfoil._source.authorship import callers, module_of

_DEEPEST = 6


def of_caller() -> str:
    """A hash of the lines that led to this call. Moving them within their files keeps it."""
    outside = itertools.dropwhile(_is_plumbing, callers(sys._getframe(1)))
    frames = itertools.takewhile(lambda frame: not _is_plumbing(frame), outside)
    lines = [_line(f.f_code.co_filename, f.f_lineno) for f in itertools.islice(frames, _DEEPEST)]
    return f"{zlib.crc32(b''.join(lines)):08x}"


def _is_plumbing(frame: FrameType) -> bool:
    """Whether it is ours or asyncio's. Another library may be a decorator in the agent's code."""
    return module_of(frame).startswith(("counterfoil.", "asyncio."))


@functools.lru_cache(maxsize=4096)
def _line(file: str, number: int | None) -> bytes:
    text = linecache.getline(file, number or 0).strip()
    return (text or str(number)).encode(errors="replace")
