"""What the guards share, which needs none of their libraries."""

import importlib
import re
import sys
import tomllib

import pytest

import counterfoil as cf
from counterfoil._run.context import Call, inside
from counterfoil.frameworks._guard import BaseGuard
from tests.support.processes import PROJECT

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
