"""Says in words where the arguments of two calls differ, without showing a secret."""

import json
from collections.abc import Collection, Iterator
from itertools import islice, takewhile

from counterfoil import codec
from ledger.format import packing

MOST_SHOWN = 3
_WIDTH = 80
_LEAD = 20
"""How many characters are shown before the first difference between two long values."""
_ABSENT = object()


def between(recorded: bytes, public: bytes, requested: bytes, secret: Collection[str]) -> str:
    """`public` is `recorded` with secrets withheld. `secret` names the secrets of `requested`."""
    found = list(islice(_arguments(recorded, public, requested, secret), MOST_SHOWN + 1))
    more = ["There are more differences."] if len(found) > MOST_SHOWN else []
    return codec.reveal(" ".join(found[:MOST_SHOWN] + more))


def _arguments(
    recorded: bytes, public: bytes, requested: bytes, secret: Collection[str]
) -> Iterator[str]:
    old, shown, new = map(packing.members, (recorded, public, requested))
    if "$" in old or "$" in new:  # They are stored as pairs, so a secret cannot be told by name.
        return
    for name in old | new:
        was, now = old.get(name), new.get(name)
        if _canonical(was) == _canonical(now):
            continue
        if name in secret or was != shown.get(name):
            yield from _guarded(name, was, shown.get(name), now)
            continue
        plain = (codec.plain(value) if value else _ABSENT for value in (was, now))
        inner = list(islice(_places(name, *plain), MOST_SHOWN + 1))
        if not inner and was and now:  # They differ only in type, which plain JSON does not show.
            inner = [_sentence(name, *(" ".join(codec.render(v).split()) for v in (was, now)))]
        yield from inner


def _guarded(name: str, was: bytes | None, shown: bytes | None, now: bytes | None) -> Iterator[str]:
    """Describe a change in an argument that may hold a secret, without showing the new value.

    A child's input and a message are such arguments. Only the receiving agent knows which of their
    members are secret, so only the recorded members that it did not withhold are shown.
    """
    members = []
    if was and now and shown and shown.startswith(b"{"):
        old, public, new = map(packing.members, (was, shown, now))
        if "$" not in old and "$" not in new:
            members = [m for m in public if _canonical(old[m]) != _canonical(new.get(m))]
    for member in members:
        value = codec.shorten(_written(codec.plain(public[member])), _WIDTH)
        yield f"Argument {name}.{member} was {value}, and is now different."
    if not members:
        yield f"Argument {name} differs, and is withheld as a secret."


def _canonical(value: bytes | None) -> bytes | None:
    return value and codec.canonical(value)


def _places(path: str, was: object, now: object) -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            step = codec.shorten(key, _WIDTH)
            yield from _places(f"{path}.{step}", was.get(key, _ABSENT), now.get(key, _ABSENT))
    elif isinstance(was, list) and isinstance(now, list):
        for index in range(max(len(was), len(now))):
            items = (each[index] if index < len(each) else _ABSENT for each in (was, now))
            yield from _places(f"{path}[{index}]", *items)
    elif _written(was) != _written(now):
        yield _sentence(path, _written(was), _written(now))


def _written(value: object) -> str:
    return "absent" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


def _sentence(path: str, was: str, now: str) -> str:
    if max(len(was), len(now)) > _WIDTH:
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(was, now, strict=False))
        start = max(sum(1 for _ in alike) - _LEAD, 0)
        lead = "…" if start else ""
        was, now = (lead + codec.shorten(text[start:], _WIDTH) for text in (was, now))
    return f"Argument {path} was {was}, and is now {now}."
