"""The manual's way from a LangGraph agent to an approved call, on a runner."""

import json
import os
import subprocess
from uuid import UUID

import pytest

from examples.tests.scripted_model import REFUND, ScriptedModel
from tests.support.processes import COUNTERFOIL, Command, Commands
from tests.support.tasks import Run, approve
from tests.support.waiting import unique
from tests.system.manual.pages import blocks

pytestmark = pytest.mark.slow

PAGE = "docs/existing-application.md"


def test_the_page_leads_from_a_graph_to_an_approved_refund(ledger, runner_env, tmp_path):
    [source] = [sample for sample in blocks(PAGE) if sample.startswith("# chat.py")]
    serve, request, reading = blocks(PAGE, "sh")[-3:]
    agent = unique("chat")  # Other tests of this ledger have the page's names.
    source = source.replace("@cf.agent", f'@cf.agent(name="{agent}")')
    source = source.replace("key=", f'name="{unique("refund")}", key=')
    request = request.replace('"chat"', f'"{agent}"')
    (tmp_path / "chat.py").write_text(source)
    with ScriptedModel() as model, Commands() as commands:
        model.script = [*REFUND, ("You are welcome.", [])]
        path = {"PATH": f"{COUNTERFOIL.parent}:{os.environ['PATH']}"}
        env = os.environ | runner_env | model.environment | path
        env.pop("DJANGO_SETTINGS_MODULE", None)
        runner = Command(["-c", f"exec {serve.strip().removesuffix('&')}"], env, tmp_path, "bash")
        commands.started.append(runner)
        runner.until(lambda: "The runner is running chat" in runner.output, "the runner")
        sent = subprocess.run(["bash", "-c", request], env=env, capture_output=True, check=True)
        first = Run(UUID(json.loads(sent.stdout)["id"]))
        approval = first.pending_approval()
        second = Run.start(agent, {"thread": "t1", "text": "Thanks."})
        second.reaches("waiting", "conversation")
        approve(approval)
        assert (first.result(), second.result()) == ("That is done.", "You are welcome.")
        reading = reading.replace("/ID", f"/{first.id}")
        read = subprocess.run(["bash", "-c", reading], env=env, capture_output=True, check=True)
        assert json.loads(read.stdout)["result"] == "That is done."
    assert (tmp_path / "refunds.txt").read_text() == "1042 180.00\n"
    roles = [message["role"] for message in model.requests[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "tool", "assistant", "user"]
    assert len(model.requests) == 4
