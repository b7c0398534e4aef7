"""Reads a policy from TOML. A refusal names each fault's line, and the likely word."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import charset_normalizer
from pydantic import ValidationError

from approvals.policy import rules
from approvals.policy.rules import Policy
from ledger.errors import Invalid

MAX_BYTES = 256 * 1024

_STRING = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_RETYPE = "Delete that, or type an ordinary space in its place."
_TABLES: dict[str, type[rules.TomlTable]] = {
    "rule": rules.Rule,
    "stages": rules.StageSpec,
    "cap": rules.Cap,
    "trip": rules.Trip,
}
_SHAPES = {
    "tuple_type": "must be a list, as in [[rule]] or stages = [{ … }]",
    "model_type": "must be a table, as in { key = value }",
    "dict_type": "must be a table, as in [agent.NAME]",
    "too_short": "is empty",
    "int_type": "must be a whole number, without quotes",
    "bool_type": "must be true or false, without quotes",
}


def normalise(source: bytes | str) -> str:
    """Return the same text whatever encoding and line ends an editor saved it with."""
    if len(source) > MAX_BYTES:
        raise refusal([f"It is longer than the limit of {MAX_BYTES // 1024} KiB"])
    text = source if isinstance(source, str) else None
    if isinstance(source, bytes):
        # No bytes are valid as both of these, since UTF-16 needs its byte order mark. A legacy
        # code page could only be guessed, and a wrong guess would change what a rule matches.
        match = charset_normalizer.from_bytes(source, cp_isolation=["utf_8", "utf_16"]).best()
        text = None if match is None else str(match)
    if text is None or re.search("[\ud800-\udfff]", text):
        raise refusal(["It is not Unicode text. Save it as UTF-8"])
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")).rstrip()
    return f"{text}\n" if text else ""


def not_empty(source: bytes | str) -> str:
    """Refuse an empty file, such as a failed `dump > FILE` leaves. It would remove every rule."""
    if not (text := normalise(source)):
        raise refusal(['It is empty. To remove every rule, write: default = "allow"'])
    return text


def parse(text: str) -> Policy:
    try:
        policy = Policy.model_validate(tomllib.loads(text, parse_float=Decimal))
    except ValidationError as error:
        # pydantic also calls a misspelt key missing, and a list of bad items empty. Omit those.
        unknown = [e for e in error.errors() if e["type"] == "extra_forbidden"]
        real = [e for e in error.errors() if e["type"] != "too_short" or not e["input"]]
        faults = (at(text, e["loc"], _explain(e) + _odd_input(e)) for e in unknown or real)
        raise refusal(list(faults)) from None
    except tomllib.TOMLDecodeError as error:
        raise refusal(_not_toml(text, error)) from None
    except (ValueError, ArithmeticError, RecursionError):
        raise refusal(["A value in it is too long or too deeply nested"]) from None
    names = [unicodedata.normalize("NFC", rule.name) for rule in policy.rule]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise refusal([at(text, ("rule", index, "name"), f"another rule is named {name}")])
    return policy


def refusal(faults: Sequence[str]) -> Invalid:
    lines = "".join(f"\n{fault}{'' if fault[-1] in '.?' else '.'}" for fault in faults[:10])
    return Invalid("invalid_policy", f"This policy cannot be used, and nothing was changed.{lines}")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """End a sentence about an unknown word, with the closest choice if one is close."""
    by_fold = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_fold, n=1)
    return f". Did you mean {by_fold[close[0]]}?" if close else "."


def at(text: str, path: Sequence[int | str], message: str) -> str:
    return f"Line {_line(text, path)}: {message}"


def odd_character(text: str) -> str | None:
    """Name the first character that looks like a space or like nothing, but is neither."""
    for character in text:
        if character not in " \t\n" and unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cf"):
            name = unicodedata.name(character).lower()
            return f"{'an' if name[0] in 'aeio' else 'a'} {name} (U+{ord(character):04X})"
    return None


def _not_toml(text: str, error: tomllib.TOMLDecodeError) -> list[str]:
    """Text from a web page or a word processor has such spaces on many lines, so name them all."""
    outside = re.sub(rf"{_STRING}|#.*", "", text).split("\n")
    odd = {number: name for number, line in enumerate(outside, 1) if (name := odd_character(line))}
    place = re.search(r"at line (\d+),", str(error))
    if place and int(place[1]) in odd:
        return [f"Line {number}: it has {name}. {_RETYPE}" for number, name in odd.items()]
    if text.lstrip().startswith("```"):
        return ["It begins with ```, as code in a chat or in Markdown does. Remove those lines"]
    curly = " Use straight quotes." if re.search("[\u2018\u2019\u201c\u201d]", text) else ""
    return [f"It is not valid TOML: {error}.{curly}"]


def _odd_input(error: Any) -> str:
    """A further sentence for a refused key or value, if an odd character may be the cause."""
    given = error["loc"][-1] if error["type"] == "extra_forbidden" else error["input"]
    if not (isinstance(given, str) and (name := odd_character(given))):
        return ""
    return f"{'' if _explain(error)[-1] in '.?' else '.'} It has {name}. {_RETYPE}"


def _explain(error: Any) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    key, kind = keys[-1], error["type"]
    if kind == "extra_forbidden":
        table = Policy if len(keys) == 1 else _TABLES.get(keys[-2], rules.AgentLimit)
        hint = did_you_mean(key, table.model_fields)
        listed = f" The keys here are: {', '.join(table.model_fields)}" if hint == "." else ""
        return f"there is no key {key!r}{hint}{listed}"
    if kind == "missing":
        return f"this {keys[-2]} needs a key {key!r}"
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        hint = did_you_mean(str(error["input"]), choices)
        return f"{key} must be one of {', '.join(choices)}, not {error['input']!r}{hint}"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    return f"{key} {_SHAPES.get(kind) or error['msg'].replace('Input should', 'must')}"


def _line(text: str, path: Sequence[int | str]) -> int:
    """tomllib keeps no positions, so follow the path through the text as far as it can be found."""
    bare = re.sub(rf"({_STRING})|#.*", lambda m: m[1] or "", text)
    position, end = 0, len(bare)
    headers = [m.start(1) for m in re.finditer(r"^[ \t]*(\[\[)\s*rule\s*\]\]", bare, re.MULTILINE)]
    if path[0] == "rule" and path[1:] and isinstance(path[1], int) and path[1] < len(headers):
        position, end = [*headers, end][path[1] : path[1] + 2]
        path = path[2:]
    for key in path:
        if isinstance(key, str):
            name = re.compile(rf"""(?<![\w-])["']?{re.escape(key)}["']?\s*[=.\]]""")
            position = match.start() if (match := name.search(bare, position, end)) else position
    return bare.count("\n", 0, position) + 1
