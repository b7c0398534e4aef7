"""Prompts that change under guarded agents' waiting tasks."""

from pathlib import Path

import pytest

from tests.sdk.frameworks.talking import (
    ONE_OF_EACH,
    REFUND,
    REWRITTEN,
    both_ways,
    deploy,
    stored,
)

pytestmark = pytest.mark.slow


def test_a_changed_prompt_and_an_added_tool_are_noted_once_and_block_nothing(world, target):
    for chat in both_ways(world, ONE_OF_EACH, ["chats.run_langgraph"]):
        (turn := chat.say("refund 250", wait=True)).task.pending_approval()
        deploy(chat, system="Be helpful.", tools=True)
        turn.go_on()
        turn.task.records("approval.requested", 2)
        turn.go_on()
        assert (turn.heard(), chat.refunds()) == ("saw 3", ["250"]), chat
        assert target.passed[chat.order].count("model") == 2, chat
        [noted] = turn.task.events("prompt.changed")
        assert turn.task.part(noted.facts.parts["diff"]) == [
            {"path": "messages[0].content", "was": "Be helpfull.", "now": "Be helpful."},
            {"path": "tools[0]", "was": "", "now": '"quote"'},
        ], chat


def test_a_template_finds_its_replies_however_it_is_reworded(world, target):
    for chat in both_ways(world, ["chats.run_pydantic"], ["chats.run_autogen"]):
        deploy(chat, template="Deal with this tikcet. {order}: {text}")
        (turn := chat.say("refund 250")).task.pending_approval()
        deploy(chat, template=REWRITTEN)
        turn.go_on()
        assert (turn.heard(), chat.refunds()) == ("saw 3", ["250"]), chat
        assert target.passed[chat.order].count("model") == 2, chat
        assert turn.task.types().count("prompt.changed") == 1, chat
    for chat in both_ways(world, ["chats.run_langgraph"], ["chats.run_pydantic"]):
        (turn := chat.say("hello", wait=True)).task.pending_approval()
        deploy(chat, template="Nothing is kept.")
        turn.go_on()
        assert (turn.heard(), target.passed[chat.order].count("model")) == ("saw 1", 1), chat
        assert turn.task.records("prompt.changed"), chat


def test_a_transcript_may_go_to_a_tool_after_its_prompt_has_changed(world):
    [chat] = world.cases(["chats.run_pydantic_saving_in_a_tool"], ["hosted"])
    (turn := chat.say("refund 250")).task.pending_approval()
    deploy(chat, system="Be courteous.")
    turn.go_on()
    assert (turn.heard(), stored(chat)) == ("saw 3", [*REFUND, "saw 3"])
    assert turn.task.records("prompt.changed").facts.from_outside


def test_a_reply_about_one_customer_causes_no_effect_on_another(world, target):
    for chat in world.cases(["chats.with_an_unrecorded_read"]):
        Path(chat.file).write_text('["the baker", 7001]')
        (turn := chat.say("hello")).task.pending_approval()
        Path(chat.file).write_text('["the miller", 7002]')
        turn.go_on()
        assert "with a value in account" in str(turn.task.reaches("blocked").outcome), chat
        assert not [each for each in target.passed[chat.order] if "suspended" in each], chat


def test_runs_side_by_side_keep_their_own_replies_when_prompts_change(world, target):
    for chat in world.cases(["chats.with_parallel_runs", "chats.with_many_messages"], ["hosted"]):
        target.script(chat.order, "pass", "first")
        (turn := chat.say("dice")).task.pending_approval()
        template = "Now {order}: {text}" if "many" in chat.run else "{order}: {text}"
        deploy(chat, system="Be helpful.", template=template)
        turn.go_on()  # The approved call's argument holds the replies, in order.
        replies = turn.heard()
        assert len(set(replies)) == len(replies) == turn.task.types().count("model.replied"), chat
