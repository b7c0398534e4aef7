"""Says in words where the arguments of two calls differ, without showing a secret."""

import json
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import islice, takewhile, zip_longest
from typing import TypedDict

from counterfoil import codec
from ledger.format import packing

MOST_SHOWN = 3
_WIDTH = 80
_LEAD = 20
"""How many characters are shown before the first difference between two long values."""
_ABSENT = object()
_MOST_CHANGES = 20
_CONTEXT = 60
_LONGEST_CHANGE = 1000


class Change(TypedDict):
    """One place where a prompt has changed. A side that has nothing there is empty."""

    path: str
    was: str
    now: str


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
        start = max(_in_common(was, now) - _LEAD, 0)
        lead = "…" if start else ""
        was, now = (lead + codec.shorten(text[start:], _WIDTH) for text in (was, now))
    return f"Argument {path} was {was}, and is now {now}."


def _in_common(one: str, other: str) -> int:
    """The length of their common prefix."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def in_prompt(was: object, now: object) -> list[Change]:
    """The changes between two prompts, as plain JSON whose secrets are already withheld."""
    found = list(islice(_changes("", was, now), _MOST_CHANGES + 1))
    if len(found) > _MOST_CHANGES:
        found[-1] = Change(path="There are more changes.", was="", now="")
    return found or [Change(path="Only a secret, or the type of a value, changed.", was="", now="")]


def _changes(path: str, was: object, now: object) -> Iterator[Change]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            inner = f"{path}.{codec.shorten(key, _WIDTH)}".removeprefix(".")
            yield from _changes(inner, was.get(key, _ABSENT), now.get(key, _ABSENT))
    elif isinstance(was, list) and isinstance(now, list):
        # The lists are aligned first, so that one added tool or message is one change.
        for old, new in _unlike(list(map(_written, was)), list(map(_written, now))):
            for i, j in zip_longest(range(len(was))[old], range(len(now))[new]):
                items = _ABSENT if i is None else was[i], _ABSENT if j is None else now[j]
                yield from _changes(f"{path}[{i if j is None else j}]", *items)
    elif isinstance(was, str) and isinstance(now, str):
        old_lines, new_lines = was.splitlines(keepends=True), now.splitlines(keepends=True)
        for old, new in _unlike(old_lines, new_lines):
            yield _excerpt(path, "".join(old_lines[old]), "".join(new_lines[new]))
    elif _written(was) != _written(now):
        yield _excerpt(path, *("" if side is _ABSENT else _written(side) for side in (was, now)))


def _unlike(old: list[str], new: list[str]) -> list[tuple[slice, slice]]:
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return [(slice(a, b), slice(c, d)) for kind, a, b, c, d in steps if kind != "equal"]


def _excerpt(path: str, was: str, now: str) -> Change:
    """Leave out most of what the two texts begin and end with in common."""
    same = _in_common(was, now)
    start = max(same - _CONTEXT, 0)
    end = max(_in_common(was[same:][::-1], now[same:][::-1]) - _CONTEXT, 0)

    def cut(text: str) -> str:
        kept = codec.shorten(text[start : len(text) - end], _LONGEST_CHANGE)
        return "…" * bool(start) + kept + "…" * bool(end)

    return Change(path=path, was=cut(was), now=cut(now))
