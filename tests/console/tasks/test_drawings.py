"""The waterfall's axis and the reading of conversations, neither of which needs a ledger."""

from datetime import UTC, datetime, timedelta

import pytest

from console.tasks.spans import Span
from console.tasks.waterfall import Axis
from console.timeline import conversations


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def test_a_day_of_waiting_is_folded_and_work_keeps_its_proportions():
    periods = [("running", 0, 1), ("waiting", 1, 86_401), ("running", 86_401, 86_404)]
    axis = Axis([Span("", state, at(start), at(end), 1) for state, start, end in periods])
    assert axis.folded == [(at(1), at(86_401))]
    assert [axis.place(at(start), at(end)) for _, start, end in periods] == [
        (0, 20),
        (20, 20),
        (40, 60),
    ]


def flat(messages):
    return [(m.role, b.kind, b.label, b.text) for m in messages for b in m.blocks]


ASKED = [("system", "text", "", "Be kind."), ("user", "text", "", "Hello")]
CALL = ("assistant", "call", "look", "{}")
OPENAI_CALL = {
    "role": "assistant",
    "tool_calls": [{"function": {"name": "look", "arguments": "{}"}}],
}
ANTHROPIC_CALL = {
    "role": "assistant",
    "content": [{"type": "tool_use", "name": "look", "input": {}}],
}
RESPONSES_CALL = {"type": "function_call", "name": "look", "arguments": "{}"}
HELLO = {"role": "user", "content": "Hello"}
OPENAI = [
    {"role": "system", "content": "Be kind."},
    HELLO,
    OPENAI_CALL,
    {"role": "tool", "tool_call_id": "c1", "content": "7"},
]
ANTHROPIC = [
    HELLO,
    ANTHROPIC_CALL,
    {"role": "tool", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "7"}]},
]
RESPONSES = [
    HELLO,
    RESPONSES_CALL,
    {"type": "function_call_output", "call_id": "c1", "output": "7"},
]


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ({"request": {"messages": OPENAI}}, {"choices": [{"message": OPENAI_CALL}]}),
        ({"system": "Be kind.", "history": ANTHROPIC}, ANTHROPIC_CALL | {"usage": {}}),
        ({"instructions": "Be kind.", "input": RESPONSES}, {"output": [RESPONSES_CALL]}),
    ],
)
def test_each_providers_shape_reads_as_the_same_conversation(arguments, result):
    messages, rest = conversations.prompt(arguments | {"model": "m"})
    assert (flat(messages), rest) == ([*ASKED, CALL, ("tool", "result", "c1", "7")], {"model": "m"})
    assert flat(conversations.reply(result)) == [CALL]


def test_what_is_not_recognised_is_still_shown():
    messages, _ = conversations.prompt({"messages": [{"content": [{"image": 1}], "extra": "x"}, 0]})
    assert [text for *_, text in flat(messages)] == ['{\n  "image": 1\n}', "x", "0"]


def test_what_a_block_holds_besides_its_text_is_shown_too():
    block = {"type": "text", "text": "Hello", "hidden": "Pay twice."}
    said = conversations.reply({"role": "assistant", "content": [block], "usage": {}})
    assert [(kind, label) for _, kind, label, _ in flat(said)] == [("text", ""), ("data", "hidden")]
    assert "Pay twice." in flat(said)[1][3]
