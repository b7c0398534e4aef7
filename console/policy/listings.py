"""A policy's text as numbered lines: all of it, a diff, or the line that a message names."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_LINE = re.compile(r"^Line (\d+):|\(at line (\d+),")


@dataclass(frozen=True)
class SourceLine:
    number: int | None
    text: str
    change: Literal["", "added", "removed", "gap"] = ""


def whole(source: str) -> list[SourceLine]:
    """Split at line feeds only, as TOML does. `splitlines` would number the lines differently."""
    return [SourceLine(number, text) for number, text in enumerate(source.split("\n")[:-1], 1)]


def diff(old: str, new: str) -> list[SourceLine]:
    before, after = ([line.text for line in whole(source)] for source in (old, new))
    lines = []
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(3):
        lines.append(SourceLine(None, "", "gap"))
        for tag, start, end, new_start, new_end in group:
            if tag != "equal":
                lines += [SourceLine(None, text, "removed") for text in before[start:end]]
            for index in range(new_start, new_end):
                lines.append(SourceLine(index + 1, after[index], "" if tag == "equal" else "added"))
    return lines[1:]


def quoting(messages: Iterable[str], source: str) -> list[tuple[str, str]]:
    """Pair each message with the text of the line that it names, if it names one."""
    lines, quoted = dict(enumerate(source.split("\n"), 1)), []
    for message in messages:
        named = _LINE.search(message)
        quoted.append((message, lines.get(int(named[1] or named[2]), "") if named else ""))
    return quoted
