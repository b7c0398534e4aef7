"""What the parsers of typed numbers and dates share."""

import re
import unicodedata

_DIRECTION_MARKS = re.compile("[\u200b\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069\ufeff]")
_SAME = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\uff0d", "-")
    | dict.fromkeys("\u2018\u2019\u02bc", "'")
    | {"\uff0b": "+", "\uff0c": ",", "\u060c": ",", "\uff0e": ".", "\uff0f": "/", "\uff1a": ":"}
)


class BadInput(Exception):
    """Typed text cannot be parsed. The message says why, and how to write the value instead."""


def tidy(typed: str) -> str:
    """Convert the digits of any script to ASCII, and unify spaces, dashes and apostrophes.

    NFKC is not used, because it would turn ten squared into 102.
    """
    text = unicodedata.normalize("NFC", _DIRECTION_MARKS.sub("", typed)).translate(_SAME)
    return " ".join(re.sub(r"\d", lambda digit: str(int(digit[0])), text).split())


def quoted(typed: str) -> str:
    typed = typed.strip()
    return f'"{typed[:60]}{"…" * (len(typed) > 60)}"'
