"""A real worker, runner, watchdog and web server send traces to a collector on loopback."""

import os
import subprocess
import sys
from types import SimpleNamespace
from uuid import uuid4

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.models import Unsealed
from tests.support.api import Api
from tests.support.processes import PROJECT, Commands
from tests.support.remote import service_token
from tests.support.tasks import Run, approve, retried
from tests.support.waiting import unique, until
from tests.workers.tracing.collector import Collector
from workers import actions

pytestmark = pytest.mark.slow

CALLER = "00f067aa0ba902b7"
THINKING = ["chat", "chat > own model", "chat scripted-1", "chat scripted-1 > own model"]


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def site(ledger, collector):
    env = collector.environment | {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=payments"}
    with Commands(**env) as commands:
        commands.watchdog()
        commands.worker("tests.workers.tracing.agents", 1)
        web = commands.web()
        access = {"COUNTERFOIL_URL": web.url, "COUNTERFOIL_TOKEN": service_token()}
        commands.runner("tests.workers.tracing.agents", 1, TEST_PREFIX="served", **access)
        yield SimpleNamespace(url=web.url, env=commands.env, api=Api(service_token(), web.url))


@pytest.fixture
def private(collector):
    yield (private := unique("private"))
    assert private.encode() not in collector.received


def start(site, agent, traceparent, prefix="traced", **input):
    body = {"agent": f"{prefix}_{agent}", "input": input}
    return Run(site.api.post("/tasks", body, 201, {"traceparent": traceparent})["id"])


@pytest.mark.parametrize("prefix", ["traced", "served"], ids=["worker", "runner"])
def test_a_task_is_one_trace_across_an_approval_a_crash_and_a_child(
    site, collector, private, tmp_path, prefix
):
    trace, input = uuid4().hex, {"private": private, "dies_at": str(tmp_path / "paid")}
    task = start(site, "parent", f"00-{trace}-{CALLER}-01", prefix, spawns=True, **input)
    approve(task.pending_approval())
    assert task.result() == private
    top = collector.of_task(task.id)
    assert (top.name, top.trace, top.parent) == (f"invoke_agent {prefix}_parent", trace, CALLER)
    declining = f"invoke_agent {prefix}_child > execute_tool {prefix}_decline"
    collector.shows(
        top,
        [
            "own before",
            *THINKING,
            f"execute_tool {prefix}_pay",
            f"execute_tool {prefix}_pay > approval {prefix}_pay",
            f"execute_tool {prefix}_pay > own readback",
            "lease_lost",
            f"invoke_agent {prefix}_child",
            declining,
            f"{declining} > own async tool",
            "own after",
        ],
    )
    assert task.types().count("task.claimed") >= 3

    [failed], [replied] = collector.named(top, "chat"), collector.named(top, "chat scripted-1")
    assert replied.attributes["gen_ai.response.model"] == "scripted-1"
    assert failed.attributes["counterfoil.step.name"] == "think"
    assert (failed.failed, replied.failed, failed.attributes["error.type"]) == (
        True,
        False,
        "step_failed",
    )
    assert replied.attributes["gen_ai.operation.name"] == "chat"
    assert [replied.attributes[f"gen_ai.usage.{way}_tokens"] for way in ("input", "output")] == [
        7,
        3,
    ]
    raised = next(span for span in collector.named(top, "own model") if span.failed)
    assert raised.attributes == {"mine": "kept"}
    assert raised.events == [("exception", {"exception.type": "ValueError"})]

    [paid], [waited] = (
        collector.named(top, f"{n} {prefix}_pay") for n in ("execute_tool", "approval")
    )
    assert paid.attributes["gen_ai.tool.call.id"] == str(
        task.records("intent.created").facts.intent
    )
    assert [name for name, _ in paid.events] == [
        "attempt.started",
        "attempt.doubted",
        "readback.answered",
    ]
    assert top.start < paid.start <= waited.start < waited.end < paid.end < top.end
    assert waited.attributes["counterfoil.approval.status"] == "granted"
    assert (top.service, collector.headers["x-team"]) == ("counterfoil", "payments")


def test_a_retry_and_a_fork_repeat_no_span(site, collector, private, tmp_path):
    task = start(site, "flaky", "not a traceparent", private=private, marker=str(tmp_path / "ran"))
    retried(task).result()
    top = collector.of_task(task.id)
    assert (top.parent, top.failed) == ("", True)
    collector.shows(top, ["step fail_once", "step fail_once > own step"] * 2 + [top.name])
    assert len({span.id for span in collector.named(top, "step fail_once")}) == 2

    fork = Run(actions.fork(COMMAND_LINE, task.id, task.records("task.completed").header.seq))
    fork.result()
    collector.shows(of_fork := collector.of_task(fork.id), [])
    assert of_fork.links == [top.id]


def test_a_trace_that_the_caller_does_not_sample_is_not_sent(site, collector, private):
    unsampled = uuid4().hex
    start(site, "child", f"00-{unsampled}-{CALLER}-00", private=private).result()
    later = start(site, "child", "", private=private)
    declining = "execute_tool traced_decline"
    collector.shows(collector.of_task(later.id), [declining, f"{declining} > own async tool"])
    assert unsampled not in {span.trace for span in collector.spans}


def test_a_signal_that_starts_a_task_continues_its_trace(site, collector, private):
    body = {"agent": "traced_child", "input": {"private": private}, "key": private, "name": "go"}
    headers = {"traceparent": f"00-{(trace := uuid4().hex)}-{CALLER}-01"}
    assert collector.of_task(site.api.post("/signals", body, 201, headers)["task"]).trace == trace


def test_a_librarys_own_spans_are_sent_without_their_payloads(site, collector, private):
    top = collector.of_task(start(site, "library", "", private=private).id)
    nested = f"{top.name} > step use_autogen > autogen process"
    until(lambda: any("autogen process" in path for path in collector.tree(top)), nested)
    assert all(path.startswith(top.name) for path in collector.tree(top))


def test_a_remote_task_continues_the_current_span_and_nests_the_processs_own(site, collector):
    prefix = unique("remote")
    command = [sys.executable, "-m", "tests.workers.tracing.own_process", site.url]
    command += [service_token(), prefix, unique("key")]

    def enter():
        env = site.env | {"TEST_PREFIX": prefix}
        return subprocess.check_output(command, env=env, cwd=PROJECT, text=True).split()

    task, first_request = enter()
    approve(Run(task).pending_approval())
    enter()
    enter()  # It has ended, so this only replays it.
    top, paying = collector.of_task(task), f"execute_tool {prefix}_pay"
    assert top.parent == first_request
    expected = ["own before", *THINKING, paying, f"{paying} > own tool", "own after"]
    expected.append(f"{paying} > approval {prefix}_pay")
    below = sorted([top.name, "? > request", *(f"{top.name} > {path}" for path in expected)])
    assert collector.tree(top) == below


def test_a_collector_that_is_down_holds_nothing_up_and_gets_the_spans_later(
    site, collector, private
):
    collector.answering.clear()
    try:
        first = start(site, "child", "", private=private)
        first.result()
        until(lambda: collector.held >= 2, "the worker and the watchdog to be kept waiting")
        second = start(site, "child", "", private=private)
        second.result()
        until(lambda: not Unsealed.objects.filter(chain=second.id).exists(), "it to be sealed")
    finally:
        collector.answering.set()
    for task in (first, second):
        top = collector.of_task(task.id)
        assert len(collector.named(top, "execute_tool traced_decline")) == 1
        assert len(collector.named(top, top.name)) == 1


PROBE = """
import sys
import counterfoil as cf

@cf.step
def imported() -> list[str]:
    return [name for name in sys.modules if name.startswith("opentelemetry")]

@cf.agent(name="{name}")
def probe() -> list[str]:
    return imported()
"""


def test_without_the_variables_no_process_imports_opentelemetry(commands, tmp_path):
    assert not any(name.startswith("OTEL_") for name in os.environ)
    (tmp_path / "probe.py").write_text(PROBE.format(name=(name := unique("probe"))))
    listing = {"PYTHONPROFILEIMPORTTIME": "1"}
    watchdog = commands.watchdog(**listing)
    commands.worker("probe", 1, cwd=tmp_path)
    assert Run.start(name, {}).result() == []
    assert "workers.tracing.duties" in watchdog.output and "opentelemetry" not in watchdog.output
