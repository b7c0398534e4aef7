"""Reads prompts in the same way on both sides, for the rules about a prompt that has changed."""

import hashlib
import json
import re
from typing import Any

from counterfoil import codec

# Each character of a script that has no spaces, such as Chinese, counts as a word.
_WORD = re.compile(r"\d+\.\d+|[^\W_\u0e00-\u0eff\u2e80-\u9fff]+|[^\W_]")


def summary(arguments: bytes) -> dict[str, Any] | None:
    """What tells one of a guard's model calls from another. None for any other arguments."""
    prompt = codec.plain(arguments)
    if (messages := _messages(prompt)) is None:
        return None
    said = [each.get("content") for each in messages if each.get("role") == "user"]
    return {
        "whole": _digest(prompt),
        "history": _digest([each for each in messages if each.get("role") != "system"]),
        "system": [each.get("content") for each in messages if each.get("role") == "system"],
        "user": said[-1] if said else None,
    }


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def question(arguments: bytes) -> Any:
    """What a prompt asks. That leaves out a chat's earlier turns, and the tools on offer."""
    prompt = codec.plain(arguments)
    if (messages := _messages(prompt)) is None:
        return list(prompt.values())
    roles = [each.get("role") for each in messages]
    asked = max((n for n, role in enumerate(roles) if role == "user"), default=0)
    answered = max((n for n in range(asked) if roles[n] == "assistant"), default=-1)
    current = [each for n, each in enumerate(messages) if n > answered or roles[n] == "system"]
    others = [value for name, value in prompt.items() if name not in ("messages", "tools")]
    return [*(each.get("content") for each in current), *others]


def words(plain: object) -> set[str]:
    """The words and numbers in some JSON, in lower case. 250.00 is the same number as 250."""
    if isinstance(plain, dict):
        return words([*plain, *plain.values()])
    if isinstance(plain, list):
        return {word for item in plain for word in words(item)}
    if plain is None or isinstance(plain, bool):
        return set()
    found = set(_WORD.findall(str(plain).casefold()))
    return {word.rstrip("0").rstrip(".") if "." in word else word for word in found}


def _messages(prompt: dict[str, Any]) -> list[dict[str, Any]] | None:
    messages = prompt.get("messages")
    is_chat = isinstance(messages, list) and all(isinstance(each, dict) for each in messages)
    return messages if is_chat else None
