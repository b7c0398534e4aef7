"""Someone who can write to the database cannot have an unseen effect repeated."""

import pytest
from django.db import DatabaseError, transaction

from ledger.access.actors import COMMAND_LINE
from ledger.models import Intent, MarkedTask, Task
from ledger.store.database import query
from tests.support.tasks import Run
from workers import actions

pytestmark = pytest.mark.slow

CHANGES = [
    "DELETE FROM ledger_intent WHERE task = %(task)s",
    "UPDATE ledger_intent SET tool = 'other' WHERE task = %(task)s",
    "UPDATE ledger_intent SET compensation = 'done' WHERE task = %(task)s",
    "UPDATE ledger_task SET unseen_since = NULL, has_unseen = false, source = NULL, root = NULL"
    " WHERE id = %(task)s",
    "DELETE FROM ledger_task WHERE id = %(task)s",
]


@pytest.fixture(params=CHANGES)
def alter(request):
    """Alters a task's rows, and puts them back after the test."""
    before = []

    def alter(task):
        before.extend([Task.objects.get(id=task.id), *Intent.objects.filter(task=task.id)])
        query(request.param, {"task": task.id})

    yield alter
    for row in before:
        row.save()


def goes_on_to_be_blocked(task):
    actions.signal(COMMAND_LINE, task.id, "go")
    return task.reaches("blocked").row.blocked == "damaged"


def test_altering_a_forks_source_repeats_nothing(staff, order, paid, alter):
    source = staff.script(order, ("signal", None), ("pay", "a")).reaches("waiting", "signal")
    fork = Run(actions.fork(COMMAND_LINE, source.id, 2)).reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, source.id, "go")
    source.result()
    alter(source)
    assert goes_on_to_be_blocked(fork) and paid() == ["a"]


def test_altering_a_failed_child_repeats_nothing(staff, target, order, paid, alter):
    target.script(order, "x", "raise")
    steps = [["signal", None], ["pay", "a"], ["look", "x"]]
    parent = staff.start_agent("family", order=order, children=[steps], again=True)
    first = Run(parent.records("child.started").facts.child)
    actions.signal(COMMAND_LINE, first.id, "go")
    parent.records("child.started", 2)
    second = Run(parent.events("child.started")[1].facts.child).reaches("waiting", "signal")
    parent.reaches("waiting", "children")
    alter(first)
    assert goes_on_to_be_blocked(second) and paid() == ["a"]


def test_a_mark_cannot_be_removed(ledger):
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
        MarkedTask.objects.all().delete()
