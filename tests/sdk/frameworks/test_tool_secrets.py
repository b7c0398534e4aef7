"""Finding a tool's secret arguments in the many shapes of prompts and replies."""

import json
from decimal import Decimal

import pytest
from pydantic import BaseModel

from counterfoil import codec
from ledger.format import packing
from ledger.format.tool_secrets import ToolSecretFinder

SECRET = 'CANARY-"é"\n-123456'
GIVEN = {"user": "ada", "password": SECRET}


class Reply(BaseModel):
    name: str
    arguments: str
    cost: Decimal


def shown(value, finder=None, parts=None):
    """What a reader sees of it. A worker must get it back whole."""
    finder, parts = (
        finder or ToolSecretFinder([("reset", "password")]),
        {} if parts is None else parts,
    )

    def keep(text):
        parts[commitment := f"{len(parts):064x}"] = text
        return commitment

    stored = finder.hide(whole := codec.encode(value), keep, parts)
    assert packing.unpack(stored, parts, secrets=True) == whole
    return codec.plain(packing.unpack(stored, parts, secrets=False))


@pytest.mark.parametrize(
    "call",
    [
        {"type": "tool_use", "name": "reset", "input": GIVEN},
        {"function": {"name": "reset", "arguments": json.dumps(GIVEN)}},
        {"name": "reset", "arguments": json.dumps(GIVEN)[:-8]},
        {"tool": "reset", **GIVEN},
        {"reset": GIVEN},
        {"name": "reset", "args": {"password": (SECRET, Decimal(1))}},
        Reply(name="reset", arguments=json.dumps(GIVEN), cost=Decimal(1)),
        ("reset", GIVEN),
        f"Action: reset\nInput: {json.dumps(GIVEN)}",
        f"reset(password={SECRET!r})",
        json.dumps({"name": "reset", "arguments": json.dumps(GIVEN)}),
    ],
)
def test_a_call_in_any_shape_is_withheld_and_the_rest_is_shown(call):
    seen = shown({"calls": [call], "text": "Doing it."})
    assert "CANARY" not in json.dumps(seen) and seen["text"] == "Doing it."


def test_a_short_secret_is_withheld_where_it_is_given_and_where_it_is_a_word():
    call = {"name": "reset", "args": {"user": "ada", "password": 4821}}
    assert shown([call, "It is 4821.", "Order 148210."]) == [
        {"name": "reset", "args": {"user": "ada", "password": "[secret]"}},
        "[secret]",
        "Order 148210.",
    ]


def test_a_later_prompt_that_only_quotes_the_secret_is_withheld():
    shown({"name": "reset", "arguments": json.dumps(GIVEN)}, parts=(parts := {}))
    (later := ToolSecretFinder([("reset", "password")])).recall(parts)
    assert shown([f"It was set to {SECRET}", "Thanks."], later) == ["[secret]", "Thanks."]


def test_a_tools_schema_and_another_tools_argument_are_shown():
    schema = {"name": "reset", "parameters": {"properties": {"password": {"type": "string"}}}}
    value = {"tools": [schema, "reset"], "call": {"name": "rate", "args": {"password": "abc123"}}}
    assert shown(value) == value
