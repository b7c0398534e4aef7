"""A decision reads only its own call, and leaves the task as a fold of all events would."""

from datetime import timedelta
from uuid import uuid4

import pytest

from approvals.requests import edits, lifecycle, votes
from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.fold import status
from ledger.models import Approval
from ledger.store import snapshots, tables
from tests.support.tasks import actor, approve, tamper
from tests.support.unattended import Unattended
from workers import actions

started = []


@pytest.fixture(autouse=True)
def tidy(ledger):
    """So many open requests would push other tests' off the first page of Attention."""
    yield
    while started:
        task = started.pop()
        actions.kill(COMMAND_LINE, task.id, "The test is over.")
        assert not Approval.objects.filter(task=task.id, status="pending").exists()


def asking(count, waits_for=slice(None), timer=None):
    """A task with this many requests, each of which needs two votes."""

    def ask(draft):
        waits = []
        for number in range(count):
            created = f.IntentCreated(
                intent=uuid4(),
                address=f"0/0.{number}/1",
                tool="refund",
                version="1",
                backoff=f.Backoff(attempts=3, delay=1, max_delay=1),
                ruling=f.Ruling(policy=0, effect="ask", ground="default"),
                gate=f.Gate(stages=(f.Stage(quorum=2),)),
            )
            draft.add(created, arguments=codec.encode({"amount": number}))
            lifecycle.request(draft, draft.state.intents[created.intent])
            waits.append(f.Wait(kind="intent", intent=created.intent))
        timers = [f.Wait(kind="timer", until=draft.at + timer)] if timer else []
        draft.add(f.TaskSuspended(waits=(*waits[waits_for], *timers)))

    started.append(task := Unattended().write(ask))
    return task, list(Approval.objects.filter(task=task.id).order_by("seq"))


DECISIONS = {
    "one vote": lambda r: approve(r),
    "a quorum": lambda r: (approve(r), approve(r)),
    "rejection": lambda r: votes.reject(actor("approver"), r.id, r.digest, "No."),
    "changes": lambda r: votes.request_changes(actor("approver"), r.id, r.digest, "Less."),
    "edit": lambda r: edits.propose(actor("approver"), r.id, r.digest, {"amount": -1}, "Less."),
}


@pytest.mark.parametrize("first", DECISIONS)
@pytest.mark.parametrize(
    "waits",
    [
        {},
        {"waits_for": slice(1, None)},
        {"timer": timedelta(hours=1)},
        {"timer": timedelta(microseconds=1)},
    ],
    ids=["all", "not the first", "and a timer", "and a timer that runs out"],
)
def test_the_task_is_left_as_if_every_wait_had_been_looked_at(first, waits, monkeypatch):
    task, requests = asking(3, **waits)
    for decision, request in zip([first, "one vote", "a quorum"], requests, strict=True):
        DECISIONS[decision](request)
        with monkeypatch.context() as patched:
            patched.setattr(status, "_after_change", lambda *_: None)
            folded = snapshots.fold_events(task.id, None, task.row.seq)
        tables.compare(folded, tables.load(task.id, whole=True))
    assert task.row.status == "queued"


def test_a_vote_reads_as_much_however_many_requests_are_open(monkeypatch):
    def reading(count):
        (task, requests), voter = asking(count), actor("approver")
        approve(requests[-1])
        read, parse, seen = events.read, tables.parse, []
        with monkeypatch.context() as patched:
            patched.setattr(events, "read", lambda *a: seen.append(a[1]) or read(*a))
            patched.setattr(tables, "parse", lambda *a: seen.append(parse(*a)) or seen[-1])
            approve(requests[0], voter)
        [state] = [each for each in seen if hasattr(each, "intents")]
        return seen.count(task.id), len(state.intents), len(state.approvals)

    assert reading(2) == reading(20) == (3, 1, 1)


@pytest.mark.parametrize(
    ("earlier", "change"),
    [
        ("one vote", "votes = '[]'"),
        ("one vote", "votes = '[]', seq = seq + 100"),
        ("one vote", "stages = jsonb_set(stages, '{0,quorum}', '1')"),
        ("rejection", "votes = '[]', status = 'pending', status_at = created_at"),
        ("edit", "status = 'pending', status_at = created_at"),
    ],
)
def test_a_row_that_hides_a_later_event_is_refused(earlier, change):
    task, [request, _] = asking(2)
    DECISIONS[earlier](request)
    true, before = Approval.objects.get(id=request.id), task.row.seq
    tamper(f"UPDATE ledger_approval SET {change} WHERE id = %s", request.id)
    with pytest.raises(Damaged, match="is not what the events say"):
        approve(request)
    true.save()
    assert task.row.seq == before
