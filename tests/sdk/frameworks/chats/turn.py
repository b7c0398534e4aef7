"""What the chat agents share: one turn's input and prompts, and the scripted model's client."""

import contextlib
import json
import os
from pathlib import Path

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

import counterfoil as cf
from counterfoil.frameworks import _langgraph_threads, _openai_sessions
from tests.sdk.frameworks import (
    script,
)
from tests.support.target import point


class Turn:
    def __init__(self, said):
        self.given = given = json.loads(said)
        self.order, self.file = given["order"], given["file"]
        # A test deploys other prompts by writing this file.
        deployed = Path(f"{self.file}.prompts")
        prompts = json.loads(deployed.read_text()) if deployed.exists() else {}
        self.system = prompts.get("system", "Be helpfull.")
        self.template = prompts.get("template", "{order}: {text}")
        self.message = self.template.format(order=self.order, text=given["text"])
        self.tools = [script.refund, script.reset, *[script.quote] * ("tools" in prompts)]
        self.config = {"configurable": {"thread_id": self.order}}
        if prompts.get("writes_through"):  # As the first release did. The process runs one task.
            _langgraph_threads._turn_for = lambda *args, **options: None
            _openai_sessions.turn = lambda *args: contextlib.nullcontext()
            _openai_sessions._is_storing.set(True)

    def end(self, reply, note="Saved."):
        """With `wait`, the task is replayed after the conversation was saved."""
        if self.given.get("wait"):
            script.archive(note)
        return json.dumps(reply)

    def load(self):
        return Path(self.file).read_bytes() if Path(self.file).exists() else None


def client():
    http = DefaultAsyncHttpxClient(verify=False)  # It has no TLS, and certificates load slowly.
    url = os.environ["TEST_CHAT_MODEL"]
    return AsyncOpenAI(base_url=url, api_key="none", max_retries=0, http_client=http)


@cf.tool(name="chats.push")
def push(order: str, token: str) -> None:
    point(order, "pushed")


def heard_token(turn, tokens, token):
    if not tokens:
        point(turn.order, "token")
    tokens.append(token)
    if turn.given.get("pushes"):
        push(turn.order, token)
