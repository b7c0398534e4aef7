"""Stored conversations, changed prompts, streams and MCP servers, with the real libraries.

They are in one module because its worker is slow to start. `chats` has the agents.
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from ledger.access.actors import COMMAND_LINE
from ledger.format import packing
from ledger.store import reading
from tests.support.processes import PROJECT
from tests.support.servers import listens
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, approve
from tests.support.waiting import free_port, until
from workers import actions

pytestmark = pytest.mark.slow

GRAPHS = ["chats.run_langgraph", "chats.run_langgraph_async"]
QUEUED = [*GRAPHS, "chats.run_openai", "chats.run_openai_streamed"]
BY_HAND = [f"chats.run_{n}" for n in ("pydantic", "pydantic_streamed", "autogen", "autogen_team")]
APPENDING = ["chats.run_pydantic_appending", "chats.run_pydantic_saving_in_a_tool"]
ONE_OF_EACH = [f"chats.run_{name}" for name in ("langgraph", "openai", "pydantic", "autogen")]
REWRITTEN = "You answer our customers. Be kind, and never guess. Here is one: {order}: {text}"
REFUND = ["refund 250", "call", "Refunded 250."]


def stored(chat):
    """The conversation, as the application's store has it."""
    if "langgraph" in chat.run:
        with SqliteSaver.from_conn_string(chat.file) as saver:
            head = saver.get({"configurable": {"thread_id": chat.order}})
        said = [message.text for message in head["channel_values"]["messages"]] if head else []
    elif "pydantic" in chat.run:
        lines = Path(chat.file).read_text().splitlines()
        said = [m["parts"][0].get("content") for line in lines for m in json.loads(line)]
    elif "autogen" in chat.run:
        state = json.loads(Path(chat.file).read_text())
        state = state["agent_states"]["chat"]["agent_state"] if "team" in chat.run else state
        said = [message["content"] for message in state["llm_context"]["messages"]]
    else:
        with closing(sqlite3.connect(chat.file)) as store:
            rows = store.execute("SELECT message_data FROM agent_messages ORDER BY id").fetchall()
        said = [
            item.get("content") or item.get("output") for item in (json.loads(*r) for r in rows)
        ]
    texts = (s[0].get("text") or s[0].get("content") if isinstance(s, list) else s for s in said)
    return [(text or "call").removeprefix(f"{chat.order}: ") for text in texts]


def both_ways(world, hosted, remote):
    return world.cases(hosted, ["hosted"]) + world.cases(remote, ["remote"])


def deploy(chat, **prompts):
    Path(f"{chat.file}.prompts").write_text(json.dumps(prompts))


# Conversations


def test_a_turn_is_stored_once_across_approvals_and_a_later_turn_is_kept(world):
    chats = both_ways(world, [*QUEUED[1:], *BY_HAND, *APPENDING], GRAPHS[:1])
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


# Changed prompts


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


def test_a_reworded_template_finds_its_replies_and_another_message_does_not(world, target):
    for chat in both_ways(world, ["chats.run_pydantic"], ["chats.run_autogen"]):
        deploy(chat, template="Deal with this tikcet. {order}: {text}")
        (turn := chat.say("refund 250")).task.pending_approval()
        deploy(chat, template=REWRITTEN)
        turn.go_on()
        assert (turn.heard(), chat.refunds()) == ("saw 3", ["250"]), chat
        assert target.passed[chat.order].count("model") == 2, chat
        assert turn.task.types().count("prompt.changed") == 1, chat
    [chat] = world.cases(["chats.run_openai"], ["hosted"])
    (turn := chat.say("refund 250")).task.pending_approval()
    deploy(chat, template="Write a poem about the sea.")
    turn.go_on()
    assert (turn.task.reaches("blocked").row.blocked, chat.refunds()) == ("diverged", [])


def test_a_reply_about_one_customer_causes_no_effect_on_another(world, target):
    cases = both_ways(world, *[["chats.with_an_unrecorded_read"]] * 2)
    for chat, guarded in zip(cases, (False, True), strict=True):
        Path(chat.file).write_text("the baker")
        (turn := chat.say("hello", guarded=guarded)).task.pending_approval()
        Path(chat.file).write_text("the miller")
        turn.go_on()
        assert "with a value in customer" in str(turn.task.reaches("blocked").outcome), chat
        assert not [each for each in target.passed[chat.order] if "suspended" in each], chat
    # Only the wording changes here, so the reply is still about the same customer.
    [chat] = world.cases(["chats.with_an_unrecorded_read"], ["hosted"])
    Path(chat.file).write_text("the baker")
    (turn := chat.say("hello", guarded=True)).task.pending_approval()
    deploy(chat, template=REWRITTEN)
    turn.go_on()
    assert turn.heard() == "the baker"


def test_runs_side_by_side_keep_their_own_replies_when_prompts_change(world, target):
    for chat in world.cases(["chats.with_parallel_runs", "chats.with_many_messages"], ["hosted"]):
        target.script(chat.order, "pass", "first")
        (turn := chat.say("dice")).task.pending_approval()
        template = "Now {order}: {text}" if "many" in chat.run else "{order}: {text}"
        deploy(chat, system="Be helpful.", template=template)
        turn.go_on()  # The approved call's argument holds the replies, in order.
        replies = turn.heard()
        assert len(set(replies)) == len(replies) == turn.task.types().count("model.replied"), chat


# Streams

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


# MCP servers

WITH_MCP = [f"chats.with_mcp_{name}" for name in ("langchain", "openai", "pydantic", "autogen")]


class Bank:
    def __init__(self, target):
        self._port, self._env = free_port(), os.environ | {"TEST_TARGET": target.url}
        self.url = f"http://127.0.0.1:{self._port}/mcp"

    def start(self):
        command = [sys.executable, "-m", "tests.sdk.frameworks.bank", str(self._port)]
        self._process = subprocess.Popen(command, env=self._env, cwd=PROJECT)
        until(lambda: listens(self._port), "the MCP server", seconds=120)

    def stop(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture(scope="module")
def bank(target):
    (bank := Bank(target)).start()
    yield bank
    bank.stop()


def test_a_tool_with_the_read_only_hint_is_retried_and_never_in_doubt(world, target, bank):
    chats = world.cases(WITH_MCP, ["hosted"])
    for chat in chats:
        target.script(chat.order, "statement", "Eh?")
    for turn in [chat.say("statement", server=bank.url) for chat in chats]:
        assert "All is well." in turn.heard(), turn
        assert target.passed[turn.order].count("statement") == 2, turn
        assert not [type for type in turn.task.types() if "doubt" in type], turn


def test_the_read_only_hint_takes_no_tool_out_of_the_policy(world, target, bank, policy):
    rule = '[[rule]]\nname = "private"\ntool = "statement"\nthen = "{}"'
    denied, asked = world.cases(WITH_MCP[1:3], ["hosted"])
    policy(rule.format("deny"))
    assert "denies this call" in denied.say("statement", server=bank.url).heard()
    policy(rule.format("ask"))
    (turn := asked.say("statement", server=bank.url)).task.pending_approval()
    assert "statement" not in target.passed[denied.order] + target.passed[asked.order]
    turn.go_on()
    assert "All is well." in turn.heard()


def test_a_servers_error_is_a_refusal_only_if_the_guard_says_so(world, target, bank):
    for chat in world.cases(WITH_MCP, ["hosted"]):
        target.script(chat.order, "pay", "The card was declined.", "Please slow down.", None, "Eh?")
        heard = chat.say("pay 25", server=bank.url).heard()
        assert "had no effect" in heard and "declined" in heard and chat.refunds() == [], chat
        assert "Paid." in chat.say("pay 25", server=bank.url).heard(), chat
        doubted = chat.say("pay 25", server=bank.url).task.left_to_a_person()
        assert (doubted.status, chat.refunds()) == ("in_doubt", ["25"]), chat


def test_a_server_that_is_down_at_a_resume_is_waited_for(world, bank):
    chats = both_ways(world, WITH_MCP, WITH_MCP[1:2])
    turns = [chat.say("pay 250", server=bank.url) for chat in chats]
    approvals = [turn.task.pending_approval() for turn in turns]
    bank.stop()
    try:
        forecast = world.replay()
        for turn, approval in zip(turns, approvals, strict=True):
            why = "MCP server 127.0.0.1" if turn.where == "hosted" else "it runs in an application"
            assert f"{turn.task.id} {turn.task.row.agent}: Not checked, since {why}" in forecast
            approve(approval)
            turn.enter()
        for turn in turns:
            turn.task.records("server.awaited")
        # Code that did without the server the first time does without it again.
        optional = world.cases(["chats.with_an_optional_server"], ["hosted"])[0]
        (without := optional.say("hello", server=bank.url)).go_on()
        assert without.heard() is False
    finally:
        bank.start()
    for turn in turns:
        turn.enter()
        turn.task.until(lambda turn=turn: turn.task.row.ended, f"{turn} to end")
        assert ("Paid." in turn.heard(), turn.refunds()) == (True, ["250"]), turn
        assert "task.blocked" not in turn.task.types(), turn
