"""Guarded tools that are on an MCP server."""

import os
import subprocess
import sys

import pytest

from tests.sdk.frameworks.talking import (
    both_ways,
)
from tests.support.processes import PROJECT
from tests.support.servers import listens
from tests.support.tasks import approve
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.slow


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
