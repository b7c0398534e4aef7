"""Keeps secret arguments out of errors and summaries, which people read."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from counterfoil import _codec
from counterfoil._errors import UnreadableValue
from counterfoil._protocol import Described, NotSent, Raised, Reading, Unfit, Verified

T = TypeVar("T")

_SHORTEST = 4
"""Blanking anything shorter would garble the message, and show what was blanked."""
_STRETCH = 12

_TEXTS: dict[type, tuple[str, ...]] = {
    Raised: ("message", "traceback"),
    Described: ("description",),
    Verified: ("finding",),
    NotSent: ("error",),
    Unfit: ("error",),
    Reading: ("detail",),
}

_declared: frozenset[tuple[str, str]] = frozenset()


def declare(tool: str, arguments: Collection[str]) -> None:
    """Note that a model which asks for a tool or a step of this name may give it secrets."""
    global _declared
    _declared |= {(tool, argument) for argument in arguments}


def declared() -> frozenset[tuple[str, str]]:
    """Each secret argument in this process, with the name of its tool or step."""
    return _declared


def scrubbed(report: T, arguments: bytes, names: Collection[str]) -> T:
    """It finds a secret as it was given and as Python quotes it, but not once it is re-encoded."""
    if not (type(report) in _TEXTS or isinstance(report, str)):
        return report
    if not ((held := _codec.secrets(arguments)) or names):
        return report
    views = [_codec.plain(arguments)]
    with contextlib.suppress(UnreadableValue):
        views.append(_codec.decode(arguments))
    secrets = {form for named in views for name in names for form in _forms(named.get(name))}
    return cast(T, _blank(report, secrets | set(_forms(held))))


def _forms(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _forms(inner)
    elif isinstance(value, bytes) and len(value) >= _SHORTEST:
        yield from (repr(value)[2:-1], value.decode(errors="replace"))
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield from (str(value), repr(str(value))[1:-1]) if len(str(value)) >= _SHORTEST else ()


def _blank(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, str):
        return _blank_text(value, secrets)
    if fields := _TEXTS.get(type(value)):
        return replace(value, **{name: _blank(getattr(value, name), secrets) for name in fields})
    return value


def _blank_text(text: str, secrets: set[str]) -> str:
    """Any long enough stretch of a secret goes too, since messages are often cut short."""
    hidden = bytearray(len(text))
    for secret in secrets:
        size = min(len(secret), _STRETCH)
        stretches = (secret[at : at + size] for at in range(len(secret) - size + 1))
        shared = {text[at : at + size] for at in range(len(text))}.intersection(stretches)
        for at in range(len(text)) if shared else ():
            if text[at : at + size] in shared:
                hidden[at : at + size] = b"\1" * size
    runs = re.finditer(rb"\0+|\x01+", hidden)
    return "".join("[secret]" if run[0][0] else text[run.start() : run.end()] for run in runs)
