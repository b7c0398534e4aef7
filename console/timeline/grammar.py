"""The forms that a sentence takes: fixed words, or a choice among several."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ledger.format import facts as f

Tone = Literal["quiet", "plain", "busy", "good", "warn", "bad"]


@dataclass(frozen=True)
class Say:
    words: str
    tone: Tone = "plain"
    icon: str = "dot"


@dataclass(frozen=True)
class By:
    """A choice by one fact's value. A fact that is not a fixed word counts as True or False."""

    fact: str
    choices: Mapping[Any, "Say | By"]


Sentences = dict[type[f.Facts], Say | By]


def each(fact: str, phrases: Mapping[str | None, str], words: str, tone: Tone, icon: str) -> By:
    return By(fact, {k: Say(words.replace("…", v), tone, icon) for k, v in phrases.items()})


def either(fact: str, present: Say | By, absent: Say | By) -> By:
    return By(fact, {True: present, False: absent})
