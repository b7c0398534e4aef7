from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A failure stops work or endangers a promise now. A warning is a risk."""

    level: Literal["ok", "warning", "failed"]
    words: str
    fix: str = ""


def ok(words: str) -> Finding:
    return Finding("ok", words)


def warning(words: str, fix: str) -> Finding:
    return Finding("warning", words, fix)


def failed(words: str, fix: str = "") -> Finding:
    return Finding("failed", words, fix)
