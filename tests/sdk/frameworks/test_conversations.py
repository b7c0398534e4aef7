"""Stored conversations, with the real libraries. `chats` has the agents."""

import os
import signal

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from ledger.access.actors import COMMAND_LINE
from ledger.format import packing
from ledger.store import reading
from tests.sdk.frameworks.talking import (
    APPENDING,
    BY_HAND,
    GRAPHS,
    ONE_OF_EACH,
    QUEUED,
    REFUND,
    both_ways,
    deploy,
    stored,
)
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run
from workers import actions

pytestmark = pytest.mark.slow


def test_a_turn_is_stored_once_across_approvals_and_a_later_turn_is_kept(world):
    chats = both_ways(world, [*QUEUED[1:], *BY_HAND], GRAPHS[:1])
    refunds = [chat.say("refund 250", wait=True) for chat in chats]
    for refund in refunds:
        refund.go_on()
    for refund in refunds:
        refund.task.records("approval.requested", 2)
    for thanks in [chat.say("thanks") for chat in chats]:
        assert thanks.heard() == "saw 5", thanks
    for refund in refunds:
        refund.go_on()
    for refund in refunds:
        assert (refund.heard(), refund.refunds()) == ("saw 3", ["250"]), refund
        assert stored(refund) == [*REFUND, "saw 3", "thanks", "saw 5"], refund
        assert "prompt.changed" not in refund.task.types(), refund


def test_pydantic_ais_messages_are_stored_once_however_they_are_loaded_and_saved(world):
    chats = both_ways(world, APPENDING, APPENDING[-2:-1])
    for said, expected in (("hello", "saw 1"), ("well", "saw 3")):  # An empty history, then not.
        turns = [chat.say(said, wait=True) for chat in chats]
        for turn in turns:
            turn.task.pending_approval()
        for thanks in [chat.say("thanks") for chat in chats if said == "well"]:
            assert thanks.heard() == "saw 5", thanks
        for turn in turns:
            turn.go_on()
        for turn in turns:
            assert turn.heard() == expected, turn
    for chat in chats:
        assert stored(chat) == ["hello", "saw 1", "well", "saw 3", "thanks", "saw 5"], chat


def test_later_turns_wait_in_order_for_one_that_waits_for_approval(world):
    for chat in both_ways(world, GRAPHS, ["chats.run_openai_streamed"]):
        (first := chat.say("refund 250")).task.pending_approval()
        later = []
        for text in ("well", "hello"):
            later.append(chat.say(text))
            later[-1].task.reaches("waiting", "conversation")
        page = signed_in("operator").get(f"/tasks/{later[0].task.id}/")
        assert "an earlier turn of its conversation" in words(page), chat
        assert str(first.task.id) in page.text and stored(chat) == [], chat
        first.go_on()
        for turn, reply in zip(later, ("saw 5", "saw 7"), strict=True):
            turn.task.records("task.woken")
            turn.enter()
            assert turn.heard() == reply, chat
        assert stored(chat) == [*REFUND, "saw 3", "well", "saw 5", "hello", "saw 7"], chat


def test_a_turn_that_the_first_release_left_half_written_is_finished(world):
    for chat in world.cases(QUEUED[1:3], ["remote"]):
        deploy(chat, writes_through=True)
        chat.say("hello").heard()
        (turn := chat.say("refund 250")).waits()
        assert stored(chat)[2] == "refund 250", chat
        deploy(chat, system="Be helpful.")
        turn.go_on()
        assert (turn.heard(), stored(chat)) == ("saw 5", ["hello", "saw 1", *REFUND, "saw 5"]), chat


def test_a_turn_that_finishes_after_a_later_one_is_put_after_it(world):
    """Where the application does the loading, no conversation's id is known to wait on."""
    for chat in world.cases(["chats.run_pydantic", "chats.run_autogen_team"], ["hosted"]):
        (first := chat.say("refund 250")).task.pending_approval()
        assert chat.say("hello").heard() == "saw 1", chat
        first.go_on()
        assert first.heard() == "saw 5", chat
        assert stored(chat) == ["hello", "saw 1", *REFUND, "saw 5"], chat


def test_a_cancelled_turn_leaves_no_unanswered_call_and_lets_the_next_one_go(world):
    for chat in world.cases(QUEUED[1:3], ["hosted"]):
        (first := chat.say("refund 250")).task.pending_approval()
        (second := chat.say("hello")).task.reaches("waiting", "conversation")
        actions.cancel(COMMAND_LINE, first.task.id, "No longer wanted.")
        assert (second.heard(), stored(chat)) == ("saw 1", ["hello", "saw 1"]), chat


def test_sigkill_leaves_the_conversation_as_an_unbroken_run_would(world, target):
    """Most of these are remote, because a worker is slow to replace a child with these imports."""
    saving = both_ways(world, GRAPHS[:1], ONE_OF_EACH[1:])
    turns = []
    for chat in [*saving, *world.cases(QUEUED[1:3], ["remote"])]:
        if chat in saving and "langgraph" in chat.run:
            target.script(chat.order, "save", None, None, None)  # Half of its checkpoints.
        hold = target.hold(chat.order, "save" if chat in saving else "after_effect")
        turns.append(chat.say("refund 25", held=True))
        os.kill(hold.pid, signal.SIGKILL)
    for turn in turns:
        turn.task.records("lease.lost")
        turn.enter()
        assert (turn.heard(), turn.refunds()) == ("saw 3", ["25"]), turn
        assert stored(turn) == ["refund 25", "call", "Refunded 25.", "saw 3"], turn
        if "langgraph" in turn.run:
            with SqliteSaver.from_conn_string(turn.file) as saver:
                assert [each.metadata["step"] for each in saver.list(None)] == [3, 2, 1, 0, -1]


@pytest.mark.parametrize("between", [[], ["hello", "saw 4"]])
def test_a_retry_finishes_its_turn_even_if_another_came_after_the_failure(world, target, between):
    for chat in world.cases([GRAPHS[bool(between)], "chats.run_openai"], ["hosted"]):
        target.script(chat.order, "model", None, "raise")
        (turn := chat.say("refund 25")).task.reaches("failed")
        assert stored(chat) == (begun := ["refund 25", "call", "Refunded 25."]), chat
        if between:
            chat.say("hello").heard()
        actions.retry(COMMAND_LINE, turn.task.id)
        assert (turn.heard(), chat.refunds()) == ("saw 3", ["25"]), chat
        assert stored(chat) == [*begun, *between, "saw 3"], chat


def test_a_fork_replaces_its_sources_turn_in_a_thread(world):
    [chat] = world.cases(GRAPHS[:1], ["hosted"])
    (turn := chat.say("dice")).heard()
    seq = turn.task.records("model.replied").header.seq
    turn.task = Run(actions.fork(COMMAND_LINE, turn.task.id, seq))
    assert ["dice", turn.heard()] == stored(chat)


def plain_graph(saver, node):
    graph = StateGraph(MessagesState).add_node("say", node).add_edge(START, "say")
    return graph.compile(checkpointer=saver)


def test_what_code_outside_any_task_adds_to_a_thread_meanwhile_is_kept(world):
    for chat in world.cases(GRAPHS, ["hosted"]):
        chat.say("hello").heard()
        (turn := chat.say("refund 250")).task.pending_approval()
        with SqliteSaver.from_conn_string(chat.file) as saver:
            graph = plain_graph(saver, lambda state: {"messages": AIMessage("there")})
            graph.invoke({"messages": HumanMessage("hi")}, {"thread_id": chat.order})
        turn.go_on()
        assert (turn.heard(), chat.say("thanks").heard()) == ("saw 5", "saw 9"), chat
        assert stored(chat)[:8] == ["hello", "saw 1", "hi", "there", *REFUND, "saw 5"], chat


def test_stores_that_the_task_makes_for_itself_work_and_wait_for_nobody(world):
    runs = [*["chats.with_a_saver_in_memory"] * 2, *["chats.with_a_session_in_memory"] * 2]
    turns = [
        chat.say("refund 250", own=n == 3) for n, chat in enumerate(world.cases(runs, ["hosted"]))
    ]
    for turn in turns:
        turn.task.pending_approval()
    for turn in turns:
        turn.go_on()
        assert turn.heard() == ["saw 1", "saw 5", "saw 7"], turn
    turn = world.cases(["chats.with_a_new_thread_each_time"], ["hosted"])[0].say("refund 250")
    turn.go_on()
    assert turn.heard() == "saw 3"


def test_subgraphs_interrupts_and_reads_of_the_state_replay(world):
    for chat in world.cases(["chats.with_subgraphs"], ["hosted"]):
        (turn := chat.say("refund 250")).go_on()
        turn.task.records("approval.requested", 2)
        turn.go_on()
        assert (turn.heard(), chat.refunds()) == ([["begun", "done"], "saw 4"], ["250"]), chat
        assert "prompt.changed" not in turn.task.types(), chat


def test_a_stream_that_the_code_stops_reading_saves_its_turn_once(world):
    for how, where in (("break", "hosted"), ("kept", "remote"), ("events", "hosted")):
        [chat] = world.cases(["chats.with_a_dropped_stream"], [where])
        turn = chat.say("hello", how=how, wait=how == "break")
        if how == "break":
            turn.go_on()
        turn.heard()
        chat.run = "chats.run_langgraph"
        assert stored(chat)[0] == "hello" and stored(chat).count("hello") == 1, how
    [chat] = world.cases(["chats.with_a_dropped_stream"], ["hosted"])
    chat.say("hello", how="again").heard()
    failed = chat.say("well", how="own connection").task.reaches("failed").outcome
    assert "Close the stream before its checkpointer" in failed["message"]
    chat.run = "chats.run_langgraph"
    assert stored(chat)[0] == "hello" and stored(chat)[-2] == "thanks"


def test_a_sync_stream_that_is_kept_past_its_block_is_saved_and_cannot_go_on(world):
    for how, where in (("task", "remote"), ("task", "hosted"), ("checkpointer", "remote")):
        [chat] = world.cases(["chats.with_a_kept_stream"], [where])
        heard = chat.say("hello", how=how).heard()
        assert how == "task" or "Read it inside that block" in heard
        chat.run = "chats.run_langgraph"
        assert stored(chat) == ["hello"], (how, where)


def test_items_that_the_agents_own_code_takes_back_are_taken_once(world):
    [chat] = world.cases(["chats.run_openai"], ["hosted"])
    for text in ("hello", "oops"):
        chat.say(text).heard()
    chat.run = "chats.with_a_correction"
    (turn := chat.say("refund 250", wait=True)).go_on()
    turn.task.records("approval.requested", 2)
    turn.go_on()
    assert (turn.heard(), stored(chat)) == ("saw 5", ["hello", "saw 1", *REFUND, "saw 5"])


def test_a_secret_of_an_earlier_turn_is_withheld_in_the_record_and_in_a_diff(world):
    for chat in world.cases(["chats.run_openai", "chats.run_autogen"], ["hosted"]):
        (first := chat.say("reset CANARY-123456")).go_on()
        first.heard()
        (turn := chat.say("refund 250")).task.pending_approval()
        deploy(chat, system="Never say CANARY-123456.")
        turn.go_on()
        turn.heard()
        assert turn.task.records("prompt.changed"), chat
        wanted = [(turn.task.id, c) for e in turn.task.events() for c in e.facts.parts.values()]
        parts = reading.stored_parts(wanted).values()
        assert not [part for part in parts if b"CANARY" in part and not packing.is_secret(part)]
