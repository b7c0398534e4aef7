"""Sums up a guard's prompt, so that a replay can tell which recorded model call is its own."""

import hashlib
import json
from typing import Any

from counterfoil import codec


def summary(arguments: bytes) -> dict[str, Any] | None:
    """Return None unless these are the arguments of a guard's model call."""
    prompt = codec.plain(arguments)
    messages = prompt.get("messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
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
