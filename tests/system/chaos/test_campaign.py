"""One short run of the fault campaign. The checker is then shown its evidence, falsified."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.chaos import checker, faults, figures
from benchmarks.chaos.campaign import campaign
from benchmarks.chaos.installation import SMALL
from benchmarks.chaos.terms import NEGLECTED, QUORUM

pytestmark = pytest.mark.slow

# A remote process that is frozen takes no new work, and the run would mostly wait for it.
KINDS = {kind: weight for kind, weight in faults.WEIGHTS.items() if kind != "freeze_remote"}


@pytest.fixture(scope="module")
def report():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o711)
        with campaign(folder, SMALL, seed=1) as run:
            run.work(60, faults.plan(1, len(KINDS), KINDS))
            return run.judge()


def test_mixed_tasks_under_faults_break_no_promise(report):
    assert not report.violations, "\n".join(figures.lines(report))
    assert report.faults.keys() == KINDS.keys()
    assert report.evidence.events("attempt.doubted") and report.evidence.events("gateway.answered")


def _changed(seen, type, **changes):
    return replace(
        seen,
        chains={
            task: [replace(event, **changes) if event.type == type else event for event in chain]
            for task, chain in seen.chains.items()
        },
    )


def _paid_twice(seen):
    return replace(seen, payments=seen.payments | {"again": next(iter(seen.payments.values()))})


def _other_amounts(seen):
    assert any(request.tool in QUORUM for request in seen.requests)
    return replace(seen, requests=[replace(r, amount=r.amount + 1) for r in seen.requests])


def _never_paid(seen):
    return replace(seen, payments={r: p for r, p in seen.payments.items() if NEGLECTED in p.line})


def _all_undone(seen):
    undos = {
        f"undo {r}": replace(p, tool="undo", line=f"{p.line}/undo")
        for r, p in seen.payments.items()
    }
    return replace(seen, payments=seen.payments | undos)


def _cancelled_in_silence(seen):
    chains = {
        task: [
            replace(e, type="task.cancelled") if e.type == "task.completed" else e for e in chain
        ]
        for task, chain in seen.chains.items()
    }
    return replace(seen, chains=chains)


FALSIFIED = [
    ("duplicate_effects", _paid_twice),
    ("effects_without_intent", lambda seen: _changed(seen, "attempt.started", committed=4e9)),
    ("effects_without_approval", _other_amounts),
    ("effects_without_approval", lambda seen: _changed(seen, "vote.cast", committed=4e9)),
    ("effects_without_approval", lambda seen: _changed(seen, "vote.cast", action="another")),
    ("lost_writes", lambda seen: _changed(seen, "vote.cast", actor="user:another")),
    ("stuck_tasks", lambda seen: replace(seen, attention=[])),
    ("damage", lambda seen: replace(seen, verify_said="The ledger is NOT intact.")),
    ("false_outcomes", _never_paid),
    ("wrong_undoing", _all_undone),
    ("wrong_undoing", _cancelled_in_silence),
    ("writes_without_lease", lambda seen: _changed(seen, "step.completed", actor="worker:another")),
    ("wrong_times", lambda seen: _changed(seen, "task.claimed", at=0)),
    ("server_errors", lambda seen: replace(seen, server_errors={"POST tasks": 1})),
]


@pytest.mark.parametrize(("check", "falsify"), FALSIFIED)
def test_each_check_objects_to_falsified_evidence(report, check, falsify):
    assert check in checker.check(falsify(report.evidence))


def test_a_seed_fixes_the_plan_and_the_full_run_has_every_fault_ten_times():
    assert faults.plan(7, 1000) == faults.plan(7, 1000) != faults.plan(8, 1000)
    assert all(faults.plan(7, 1000).count(kind) >= 10 for kind in faults.WEIGHTS)
