"""Forks inherit answers and never an approval. Deploys never send what a task has already sent."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from ledger.access import COMMAND_LINE
from ledger.errors import Conflict, Invalid
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, approve
from workers import actions
from workers.attention.items import Board


def test_a_fork_inherits_earlier_results_and_keys_still_stop_a_repeat(crew, target, order, paid):
    target.script(order, "a", "A1", "A2")
    target.script(order, "b", "B1", "B2")
    steps = [("look", "a"), ("pay", "early"), ("look", "b"), ("once", "keyed"), ("pay", "free")]
    source = crew.script(order, *steps)
    source.result()
    seq = source.events("step.completed")[1].header.seq
    repeated = actions.plan_fork(COMMAND_LINE, source.id, seq).repeated
    assert [source.part(intent.arguments)["what"] for intent in repeated] == ["keyed", "free"]
    fork = Run(actions.fork(COMMAND_LINE, source.id, seq, idempotency_key="k"))
    assert actions.fork(COMMAND_LINE, source.id, seq, idempotency_key="k") == fork.id
    assert fork.result() == ["A1", "early", "B2", "keyed", "free"]
    assert paid() == ["early", "keyed", "free", "free"]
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


def test_a_retry_goes_on_from_the_failure(crew, target, order, paid):
    target.script(order, "x", "raise", "fine")
    source = crew.script(order, ("pay", "first"), ("look", "x"), ("pay", "last")).reaches("failed")
    assert actions.plan_fork(COMMAND_LINE, source.id).repeated == []
    assert Run(actions.fork(COMMAND_LINE, source.id)).result() == ["first", "fine", "last"]
    assert paid() == ["first", "last"]
    assert Board(COMMAND_LINE).find("failed", str(source.id)) is None
    page = words(signed_in("operator").get(f"/tasks/{source.id}/"))
    assert "Follow its fork" in page and "Retry…" not in page


def test_a_preview_lists_what_earlier_forks_did(crew, target, order):
    target.script(order, "x", "raise", "raise", "fine")
    source = crew.script(order, ("pay", "first"), ("look", "x"), ("pay", "last")).reaches("failed")
    failure, client = source.row.seq, signed_in("operator")
    fork = Run(actions.fork(COMMAND_LINE, source.id, failure - 1)).reaches("failed")
    assert f'href="/tasks/{fork.id}/">A fork' in client.get(f"/attention/failed/{source.id}/").text
    retry = Run(actions.fork(COMMAND_LINE, fork.id)).reaches("completed")
    preview = Api.holding("operator").get(f"/tasks/{source.id}/fork", seq=failure)
    assert [call["id"] for call in preview["already_happened"]] == [str(retry.intent.id)]
    assert set(preview["relatives"]) == {str(fork.id), str(retry.id)}
    page = words(client.get(f"/tasks/{source.id}/events/{failure}/fork/"))
    assert "1 effect could happen twice" in page and f"in task {str(retry.id)[:8]}" in page
    refusal = client.get(f"/tasks/{source.id}/retry/")
    assert f"/tasks/{retry.id}/" in refusal.text and f"Event {failure} of" in words(refusal)


def test_a_retry_keeps_what_a_sibling_did_after_the_failure(crew, target, order):
    target.script(order, "a", "raise", "A")
    sibling = target.hold(order, "b")
    source = crew.start_agent("threaded", order=order, names=["a", "b"])
    source.records("step.failed")
    sibling.release("B")
    retry = Run(actions.fork(COMMAND_LINE, source.reaches("failed").id))
    actions.signal(COMMAND_LINE, retry.id, "go")
    assert retry.result() == {"results": ["A", "B"]}


def test_a_retry_after_compensation_starts_before_what_was_undone(crew, target, order, paid):
    target.script(order, "x", "raise")
    source = crew.script(order, ("pay", "kept"), ("book", "a"), ("look", "x"), agent="careful")
    approve(source.pending_approval())
    with pytest.raises(Conflict, match="were undone"):
        actions.fork(COMMAND_LINE, source.reaches("failed").id, source.row.seq)
    Run(actions.fork(COMMAND_LINE, source.id)).result()
    assert paid() == ["kept", "a", "undo a", "a"]


def test_a_retry_keeps_a_later_effect_that_nothing_undid(crew, target, order, paid):
    target.script(order, "x", "raise")
    source = crew.script(order, ("book", "a"), ("pay", "kept"), ("look", "x"), agent="careful")
    approve(source.pending_approval())
    Run(actions.fork(COMMAND_LINE, source.reaches("failed").id)).result()
    assert paid() == ["a", "kept", "undo a", "a"]


def test_a_retry_is_refused_if_a_call_that_a_person_failed_happened(own_crew, target, order):
    own_crew.worker()
    sent = target.hold(order, "paid x")
    source = own_crew.script(order, ("pay", "x"))
    os.kill(sent.pid, signal.SIGSTOP)
    actions.resolve(COMMAND_LINE, source.left_to_a_person().id, 1, "fail", "Not in the books.")
    source.reaches("failed")
    sent.release()
    os.kill(sent.pid, signal.SIGCONT)
    source.records("intent.conflicted")
    with pytest.raises(Conflict, match="would have again"):
        actions.fork(COMMAND_LINE, source.id)


def test_of_two_retries_at_once_one_runs(crew, target, order, paid):
    target.script(order, "x", "raise")
    source = crew.script(order, ("pay", "first"), ("look", "x"), ("pay", "last")).reaches("failed")

    def retry(_):
        with contextlib.suppress(Conflict), contextlib.closing(connection):
            return actions.fork(COMMAND_LINE, source.id)

    with ThreadPoolExecutor() as pool:
        [only] = filter(None, pool.map(retry, range(2)))
    Run(only).result()
    assert paid() == ["first", "last"]
    repeated = actions.plan_fork(COMMAND_LINE, only, 2).repeated
    assert [intent.task for intent in repeated] == [source.id, only]


def test_a_retry_starts_no_second_child_in_place_of_one_with_other_input(crew, target, order, paid):
    target.script(order, "x", "raise")
    source = crew.start_agent("tidier", order=order).reaches("failed")
    retry = Run(actions.fork(COMMAND_LINE, source.id)).reaches("blocked")
    assert (retry.row.blocked, paid()) == ("diverged", ["0"])


def test_a_retry_that_goes_back_past_a_child_is_refused(crew, target, order, paid):
    target.script(order, "x", "raise")
    source = crew.start_agent("relay", order=order).reaches("failed")
    assert paid() == ["seat", "0", "undo seat"]
    child = source.records("child.started").facts.child
    with pytest.raises(Conflict, match=f"started task {child}"):
        actions.fork(COMMAND_LINE, source.id)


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
