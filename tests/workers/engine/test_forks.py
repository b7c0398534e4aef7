"""Forks inherit answers and never an approval. Deploys never send what a task has already sent."""

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Invalid
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, approve
from workers import actions


def test_a_fork_inherits_earlier_results_and_repeats_no_later_effect(crew, target, order, paid):
    target.script(order, "a", "A1", "A2")
    target.script(order, "b", "B1", "B2")
    steps = [("look", "a"), ("pay", "early"), ("look", "b"), ("once", "keyed"), ("pay", "free")]
    source = crew.script(order, *steps)
    source.result()
    seq = source.events("step.completed")[1].header.seq
    repeated = actions.preview_fork(COMMAND_LINE, source.id, seq).happened
    assert [source.part(intent.arguments)["what"] for intent in repeated] == ["keyed", "free"]
    fork = Run(actions.fork(COMMAND_LINE, source.id, seq, idempotency_key="k"))
    assert actions.fork(COMMAND_LINE, source.id, seq, idempotency_key="k") == fork.id
    assert fork.result() == ["A1", "early", "B2", "keyed", "free"]
    assert paid() == ["early", "keyed", "free"]
    with pytest.raises(Invalid, match="between 2 and"):
        actions.fork(COMMAND_LINE, source.id, 999)


def test_a_fork_asks_for_approval_again(crew, order, paid):
    source = crew.script(order, ("gated", "x"))
    request = source.pending_approval()
    actions.pause(COMMAND_LINE, source.id)
    approve(request)
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq))
    assert (fork.pending_approval().digest != request.digest, paid()) == (True, [])


def test_a_fork_is_refused_while_an_attempt_is_unsettled(crew, target, order):
    target.script(order, "paid x", "raise")
    source = crew.script(order, ("pay", "x"))
    source.left_to_a_person()
    actions.kill(COMMAND_LINE, source.id)
    with pytest.raises(Conflict, match="in doubt"):
        actions.fork(COMMAND_LINE, source.id, 2)


def test_a_preview_lists_what_earlier_forks_and_their_children_did(crew, target, order):
    target.script(order, "x", "raise", "raise", "fine")
    steps = ("pay", "first"), ("look", "x"), ("child", [["pay", "last"]])
    source = crew.script(order, *steps).reaches("failed")
    failure, client = source.row.seq, signed_in("operator")
    fork = Run(actions.fork(COMMAND_LINE, source.id, failure - 1)).reaches("failed")
    assert f'href="/tasks/{fork.id}/">A fork' in client.get(f"/attention/failed/{source.id}/").text
    actions.retry(COMMAND_LINE, fork.id)
    child = Run(fork.reaches("completed").records("child.started").facts.child)
    preview = Api.holding("operator").get(f"/tasks/{source.id}/fork", seq=failure)
    assert [call["id"] for call in preview["already_happened"]] == [str(child.intent.id)]
    assert preview["relatives"] == [str(fork.id)]
    page = words(client.get(f"/tasks/{source.id}/events/{failure}/fork/"))
    assert "1 effect has already happened" in page and f"in task {str(child.id)[:8]}" in page
    refusal = client.get(f"/tasks/{source.id}/retry/")
    assert f"/tasks/{fork.id}/" in refusal.text and f"Event {failure} of" in words(refusal)


def test_a_fork_is_refused_after_an_effect_that_was_undone(crew, target, order):
    target.script(order, "x", "raise")
    steps = ("child", [["reserve", "a"]]), ("look", "x")
    source = crew.script(order, *steps, agent="careful").reaches("failed")
    with pytest.raises(Conflict, match="were undone"):
        actions.fork(COMMAND_LINE, source.id, source.row.seq)


def test_a_fork_is_refused_while_a_killed_childs_attempt_is_unsettled(crew, target, order):
    target.script(order, "paid x", "raise")
    parent = crew.script(order, ("child", [["pay", "x"]]))
    child = Run(parent.records("child.started").facts.child)
    child.left_to_a_person()
    actions.kill(COMMAND_LINE, child.id)
    with pytest.raises(Conflict, match="child's call is in doubt"):
        actions.fork(COMMAND_LINE, parent.reaches("failed").id, 2)


@pytest.mark.slow
def test_a_deploy_migrates_patches_and_blocks_what_it_would_repeat(own_crew, target, order):
    old = own_crew.worker()
    names = ("migrating", "patching", "reshaped")
    tasks = [own_crew.start_agent(name, order=order + name) for name in names]
    for task in tasks:
        task.reaches("waiting", "signal")
    old.stop()
    env = own_crew.env | {"TEST_CHANGE": "deploy"}
    before = [task.row.seq for task in tasks]
    rehearsed = own_crew.commands.run("replay", "--app", "tests.support.crew", **env)
    assert [str(task.id) in rehearsed.stdout for task in tasks] == [False, False, True]
    assert (rehearsed.returncode, [task.row.seq for task in tasks]) == (1, before)

    own_crew.worker(TEST_CHANGE="deploy")
    tasks.append(own_crew.start_agent("patching", order=order))
    for task in tasks:
        actions.signal(COMMAND_LINE, task.id, "go")
    migrating, patching, reshaped, fresh = tasks
    assert migrating.result() == {"total": 0, "cents": 700}
    assert (patching.result(), patching.row.case) == ([False, "first"], None)
    assert fresh.result() == ["greeting", "first"]
    assert reshaped.reaches("blocked").row.blocked == "diverged"
    assert len(target.requests[order + "reshaped"]) == 1
