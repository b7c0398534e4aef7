"""Keeps secret arguments out of errors and summaries, which people read."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from counterfoil import _codec
from counterfoil._protocol import Described, NotSent, Prepared, Raised, Reading, Unfit, Verified

T = TypeVar("T")

_SHORTEST = 4
"""Blanking anything shorter would garble the message, and show what was blanked."""

_TEXTS: dict[type, tuple[str, ...]] = {
    Raised: ("message", "traceback"),
    Described: ("description",),
    Prepared: ("summary",),
    Verified: ("finding",),
    NotSent: ("error",),
    Unfit: ("error",),
    Reading: ("detail",),
}


def scrubbed(report: T, arguments: bytes, names: Collection[str]) -> T:
    """It finds a secret as it was given and as Python quotes it, but not once it is re-encoded."""
    if not (names and type(report) in _TEXTS):
        return report
    named = _codec.plain(arguments)
    secrets = {form for name in names if name in named for form in _forms(named[name])}
    return cast(T, _blank(report, sorted(secrets, key=len, reverse=True)))


def _forms(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _forms(inner)
    elif value is not None and not isinstance(value, bool) and len(str(value)) >= _SHORTEST:
        yield from (str(value), repr(str(value))[1:-1])


def _blank(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "[secret]")
    elif fields := _TEXTS.get(type(value)):
        return replace(value, **{name: _blank(getattr(value, name), secrets) for name in fields})
    return value
