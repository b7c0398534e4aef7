"""Tells one place in an agent's code from another, so that a retry can spot a changed repeat."""

import functools
import linecache
import sys
import zlib
from types import FrameType

_DEEPEST = 6
_NOT_THE_AGENTS = ("counterfoil.", "asyncio.")


def of_caller() -> str:
    """A hash of the lines that led to this call. Moving them within their files keeps it."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_the_agents(frame):
        frame = frame.f_back
    lines: list[bytes] = []
    while frame and _is_the_agents(frame) and len(lines) < _DEEPEST:
        lines.append(_line(frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return f"{zlib.crc32(b''.join(lines)):08x}"


def _is_the_agents(frame: FrameType) -> bool:
    return not frame.f_globals.get("__name__", "").startswith(_NOT_THE_AGENTS)


@functools.lru_cache(maxsize=4096)
def _line(file: str, number: int | None) -> bytes:
    text = linecache.getline(file, number or 0).strip()
    return (text or str(number)).encode(errors="replace")
