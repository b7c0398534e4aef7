"""What the guards share, which needs none of their libraries."""

import asyncio
import importlib
import inspect
import re
import sys
import tomllib

import pytest

import counterfoil as cf
from counterfoil._runtime.context import Call, inside
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._shapes import ToolShape, of_function
from tests.support.processes import PROJECT
from tests.support.waiting import unique
from tests.system.manual.pages import blocks

LIBRARIES = {
    "autogen": "autogen_agentchat",
    "langchain": "langchain",
    "openai-agents": "agents",
    "pydantic-ai": "pydantic_ai",
}


@pytest.mark.parametrize("extra", LIBRARIES)
def test_a_missing_library_is_an_error_that_names_its_extra(extra, monkeypatch):
    adapter = f"counterfoil.frameworks.{extra.replace('-', '_')}"
    for name in [name for name in sys.modules if name.startswith((adapter, LIBRARIES[extra]))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, LIBRARIES[extra], None)
    with pytest.raises(ImportError, match=re.escape(f"pip install './sdk[{extra}]'")):
        importlib.import_module(adapter)


def test_the_server_and_the_sdk_offer_the_same_extras():
    server, sdk = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        for folder in (PROJECT, PROJECT / "sdk")
    )
    del sdk["otel"]  # The server always has OpenTelemetry.
    assert sdk == {extra: server[extra] for extra in LIBRARIES}


def test_a_description_that_cannot_work_is_refused_where_it_is_written():
    with pytest.raises(cf.DefinitionError, match=r"price takes cf\.Price"):
        BaseGuard(price=3)
    guard = BaseGuard()
    guard.step("search")
    with pytest.raises(cf.DefinitionError, match="already describes search"):
        guard.tool("search")
    with pytest.raises(cf.DefinitionError, match="names no argument"):
        guard.tool("refund", key="always")
    in_a_task = inside(Call("step", "quote", "task", "key", 1))
    with in_a_task, pytest.raises(cf.DefinitionError, match="at the top of a module"):
        guard.tool("refund")


class PlainGuard(BaseGuard):
    """Takes bare functions, as every framework's guard does."""

    def _shape(self, tool):
        return ToolShape(tool.__name__, of_function(tool, takes_context=False), tool)


def test_a_described_function_keeps_its_signature_and_runs_only_within_its_own_call():
    sent, name = [], unique("send")

    def send(order: str, amount: int = 5, *, urgent: bool = False):
        sent.append((order, amount, urgent))

    signature = inspect.signature(send)
    PlainGuard().tool(send, name=name)
    assert inspect.signature(send) == signature
    for place in (None, Call("tool", "another", "task", "key", 1)):
        with inside(place), pytest.raises(cf.MisplacedCall, match="described to a guard"):
            send("1")
    with inside(Call("tool", name, "task", "key", 1)):
        send("2")
    send.__wrapped__("3", urgent=True)
    assert sent == [("2", 5, False), ("3", 5, True)]


def test_a_described_method_is_refused_only_on_the_instance_that_was_described():
    class Bank:
        async def pay(self):
            return "Paid."

    live, sandbox = Bank(), Bank()
    PlainGuard().tool(live.pay, name=unique("pay"))
    assert asyncio.run(sandbox.pay()) == "Paid."
    with pytest.raises(cf.MisplacedCall):
        asyncio.run(live.pay())


def test_the_overview_quotes_the_example_that_is_run():
    [lines] = blocks("docs/frameworks.md")
    assert lines in blocks("docs/frameworks/langchain.md")[0]
