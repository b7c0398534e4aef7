"""Agents that make spans of their own, and pass `private` through every kind of payload."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path

from opentelemetry import trace

import counterfoil as cf

tracer = trace.get_tracer(__name__)
PREFIX = os.environ.get("TEST_PREFIX", "traced")


@cf.model(name="think", price=cf.Price(input=1, output=2), retry=cf.Retry(2, delay=0))
@tracer.start_as_current_span("own model", attributes={"mine": "kept"})
def think(private: str) -> dict:
    if cf.current_call().attempt == 1:
        raise ValueError(private)
    return {
        "text": private,
        "model": "scripted-1",
        "usage": {"input_tokens": 7, "output_tokens": 3},
    }


@cf.tool(name=f"{PREFIX}_pay", key="{private}", approval=cf.Approval())
def pay(private: str, dies_at: str) -> str:
    if dies_at:
        Path(dies_at).write_text(private)
        os.kill(os.getpid(), signal.SIGKILL)
    with tracer.start_as_current_span("own tool"):
        return private


@pay.readback
def find_payment(dies_at: str):
    with tracer.start_as_current_span("own readback"):
        return cf.Found(Path(dies_at).read_text())


@pay.describe
def describe(private: str) -> str:
    return private


@cf.tool(name=f"{PREFIX}_decline")
async def decline(private: str) -> None:
    with tracer.start_as_current_span("own async tool"):
        raise cf.NotExecuted(private)


@cf.agent(name=f"{PREFIX}_child")
async def child(private: str) -> str:
    with contextlib.suppress(cf.NotExecuted):
        await decline(private)
    return private


@cf.agent(name=f"{PREFIX}_parent")
def parent(private: str, dies_at: str = "", spawns: bool = False) -> str:
    with tracer.start_as_current_span("own before"):
        cf.case(title=private)
    think(private)
    pay(private, dies_at)
    if spawns:
        cf.join(cf.spawn(child, private=private))
    with tracer.start_as_current_span("own after"):
        return private


@cf.step(name="fail_once", retry=1)
def fail_once(private: str, marker: str) -> None:
    with tracer.start_as_current_span("own step"):
        if not Path(marker).exists():
            Path(marker).touch()
            raise ValueError(private)


@cf.agent(name=f"{PREFIX}_flaky")
def flaky(private: str, marker: str) -> None:
    fail_once(private, marker)


@cf.step(name="use_autogen")
def use_autogen(private: str) -> None:
    """AutoGen's runtime puts each message into a span, once any provider is set."""
    from dataclasses import make_dataclass

    from autogen_core import (
        AgentId,
        BaseAgent,
        SingleThreadedAgentRuntime,
        try_get_known_serializers_for_type,
    )

    class Listener(BaseAgent):
        async def on_message_impl(self, message, ctx):
            return None

    async def send():
        runtime, said = SingleThreadedAgentRuntime(), make_dataclass("Said", [("text", str)])
        runtime.add_message_serializer(try_get_known_serializers_for_type(said))
        await Listener.register(runtime, "listener", lambda: Listener("It listens."))
        runtime.start()
        await runtime.send_message(said(private), AgentId("listener", "1"))
        await runtime.stop_when_idle()

    asyncio.run(send())


@cf.agent(name=f"{PREFIX}_library")
def library(private: str) -> None:
    use_autogen(private)
