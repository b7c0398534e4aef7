"""A policy's text as numbered lines: whole, against another, or where a message points."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_LINE = re.compile(r"^Line (\d+):|\(at line (\d+),")


@dataclass(frozen=True)
class Line:
    number: int | None
    text: str
    change: Literal["", "added", "removed", "gap"] = ""


def whole(source: str) -> list[Line]:
    """Only a line feed ends a line, as in TOML."""
    return [Line(number, text) for number, text in enumerate(source.split("\n")[:-1], 1)]


def diff(old: str, new: str) -> list[Line]:
    before, after = ([line.text for line in whole(source)] for source in (old, new))
    lines = []
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(3):
        lines.append(Line(None, "", "gap"))
        for tag, start, end, new_start, new_end in group:
            if tag != "equal":
                lines += [Line(None, text, "removed") for text in before[start:end]]
            for index in range(new_start, new_end):
                lines.append(Line(index + 1, after[index], "" if tag == "equal" else "added"))
    return lines[1:]


def quoting(messages: Iterable[str], source: str) -> list[tuple[str, str]]:
    """Each message with the line that it names, if it names one."""
    lines = dict(enumerate(source.split("\n"), 1))
    found = ((message, _LINE.search(message)) for message in messages)
    return [(message, lines.get(int(at[1] or at[2]), "") if at else "") for message, at in found]
