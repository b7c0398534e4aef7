"""Streamed tokens, with the real libraries and clients."""

import os
import signal

import pytest

from ledger.access.actors import COMMAND_LINE
from tests.sdk.frameworks.talking import (
    both_ways,
    stored,
)
from tests.support.waiting import until
from workers import actions

pytestmark = pytest.mark.slow


STREAMS = ["chats.run_openai_streamed", "chats.run_pydantic_streamed", "chats.with_pydantic_events"]


def test_tokens_come_before_the_reply_is_whole_and_a_replay_asks_for_none(world, target):
    chats = both_ways(world, STREAMS, STREAMS[1:2])
    unguarded = world.cases(STREAMS[:2], ["hosted"])
    for chat in chats + unguarded:
        rest = target.hold(chat.order, "word")
        turn = chat.say("hello", held=True, wait=True, unguarded=chat in unguarded)
        until(lambda chat=chat: "token" in target.passed[chat.order], f"a token for {chat}")
        assert "model.replied" not in turn.task.types(), chat
        rest.release()
        turn.go_on()
        assert (turn.heard(), target.passed[chat.order].count("model")) == ("saw 1", 1), chat
        facts = turn.task.records("model.replied").facts
        assert (facts.input_tokens, facts.output_tokens) == (200, 50), chat


def test_a_stream_that_sigkill_cuts_short_is_asked_for_again(world, target):
    turns = []
    for chat in world.cases(STREAMS[:2], ["remote"]):
        rest, reader = target.hold(chat.order, "word"), target.hold(chat.order, "token")
        turns.append(chat.say("refund 25", held=True))
        os.kill(reader.pid, signal.SIGKILL)
        rest.release()
    for turn in turns:
        turn.task.records("lease.lost")
        turn.enter()
        assert (turn.heard(), turn.refunds()) == ("saw 3", ["25"]), turn
        assert stored(turn) == ["refund 25", "call", "Refunded 25.", "saw 3"], turn


def test_a_stream_that_fails_fails_the_task_and_a_retry_goes_on(world, target):
    for chat in world.cases(STREAMS[:2], ["hosted"]):
        target.script(chat.order, "model", None, "raise")
        turn = chat.say("refund 25")
        assert turn.task.reaches("failed").outcome["type"] == "StepFailed", chat
        actions.retry(COMMAND_LINE, turn.task.id)
        assert (turn.heard(), chat.refunds()) == ("saw 3", ["25"]), chat


def test_a_recorded_call_for_a_token_is_refused_before_it_runs(world, target):
    chats = both_ways(world, [*STREAMS, "chats.with_langgraph_tokens"], STREAMS[:1])
    for turn in [chat.say("hello", pushes=True) for chat in chats]:
        error = turn.task.reaches("failed").outcome
        assert "push was called for a token of a model's stream" in error["message"], turn
        assert "pushed" not in target.passed[turn.order], turn
