"""Upstreams' schemas come from other languages and other drafts."""

from decimal import Decimal

import pytest

from ledger.errors import Invalid
from workers.gateway import arguments, listing
from workers.gateway.config import Server, Settings

DRAFT_7 = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]},
        "name": {"type": "string", "pattern": r"^\p{L}+$"},
        "force": {"default": False},
    },
}


def tool(schema=DRAFT_7, name="pay"):
    return listing.define(
        Server("shop", "stdio", Settings()), {"name": name, "inputSchema": schema}
    )


def test_an_earlier_draft_and_a_unicode_pattern_are_followed():
    arguments.check(tool(), {"pair": ["a", 1], "name": "Zo\u00eb"})
    for wrong in ({"pair": [1, "a"]}, {"name": "R2"}, {"other": 1}):
        with pytest.raises(Invalid, match="cannot take this"):
            arguments.check(tool(), wrong)
    arguments.check(tool(DRAFT_7 | {"additionalProperties": True}), {"other": 1})


@pytest.mark.parametrize("wrong", [{"schema": {"type": "money"}}, {"name": "pay/all"}])
def test_a_tool_that_cannot_be_checked_or_named_is_refused(wrong):
    with pytest.raises(Invalid):
        tool(**wrong)


def test_only_calls_that_mean_the_same_are_equal():
    def identity(**given):
        return arguments.identity(tool(), given)

    assert identity(pair=["a", 1], name="x") == identity(name="x", pair=["a", 1.0], force=False)
    assert len({identity(force=value) for value in (False, 0, None, "false", True, 1)}) == 6


def test_what_is_recorded_is_what_can_be_sent():
    assert arguments.as_sent({"a": [Decimal("0.10000000000000001")]}) == {"a": [0.1]}
    for wrong in (Decimal("1e999"), "\ud800"):
        with pytest.raises(Invalid):
            arguments.as_sent({"a": wrong})
