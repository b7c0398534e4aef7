"""Selecting events by what their facts say, across several batches."""

import json
from uuid import uuid4

import pytest
from django.db import transaction

from ledger.models import Intent
from ledger.store import clock
from ledger.viewing import kinds
from tests.support.tasks import insert_event


@pytest.fixture
def write(ledger):
    """Selection reads only types and facts, so these rows need no header. They are rolled back."""

    def write(events):
        chain, now = uuid4(), clock.now()
        for seq, (type, facts) in enumerate(events, 1):
            insert_event(chain, seq, type, now, "worker:1", facts=json.dumps(facts).encode())
        return chain

    with transaction.atomic():
        yield write
        transaction.set_rollback(True)


def test_a_page_of_problems_is_full_however_many_harmless_events_come_between(write):
    harmless = [
        ("intent.verified", {"passed": True}),
        ("compensation.ended", {"undone": True}),
        ("intent.rejected", {"why": "changes"}),
    ] * 10
    task = write(
        [
            ("intent.verified", {"passed": False}),
            *harmless,
            ("compensation.ended", {"undone": False}),
            *harmless,
            ("intent.rejected", {"why": "vote"}),
        ]
    )
    assert kinds.after(task, "problems", 0, 2) == [1, 32]
    assert kinds.after(task, "problems", 1, 5) == kinds.before(task, "problems", 64, 2) == [32, 63]


def test_a_call_has_its_late_events_and_none_of_a_call_that_only_mentions_it(write):
    id = uuid4()
    own, other = {"intent": str(id)}, {"intent": str(uuid4())}
    task = write(
        [
            ("intent.created", own),
            ("intent.created", other | {"undoes": own["intent"]}),
            *[("attempt.started", other), ("attempt.failed", other)] * 150,
            ("attempt.started", own),
            ("intent.succeeded", own),
            ("intent.conflicted", own),
        ]
    )
    call = Intent(id=id, task=task, seq=1, attempts=[{}], status="succeeded")
    assert kinds.of_intent(call, (), 100) == [1, 303, 304, 305]
    assert kinds.of_intent(call, (), 2) == [304, 305]
    assert kinds.of_intent(call, ["intent.created", "intent.conflicted"], 100) == [1, 305]
