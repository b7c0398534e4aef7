"""Withholding a secret changes what people see, and nothing else."""

import pytest
from django.db import transaction

from approvals.requests import edits
from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import holds
from ledger.errors import Invalid
from ledger.models import Task
from ledger.store import reading
from ledger.verify import chains
from tests.ledger.erasure.support import erase, holding
from tests.support.signed_in import signed_in
from tests.support.tasks import Run, actor, approve
from tests.support.waiting import unique, until
from workers import actions
from workers.actions import signalling

pytestmark = pytest.mark.slow


class Clinic:
    def __init__(self, commands, folder):
        self.suffix, self.books = unique(""), folder / "books"
        env = {"TEST_SUFFIX": self.suffix, "TEST_BOOKS": str(self.books)}
        commands.worker("tests.system.privacy.clinic", 1, **env)

    def start(self, agent, **input):
        return Run.start(agent + self.suffix, input)

    def lines(self, word):
        return [line for line in self.books.read_text().splitlines() if word in line]


@pytest.fixture(scope="module")
def clinic(lasting_commands, watchdog, tmp_path_factory):
    return Clinic(lasting_commands, tmp_path_factory.mktemp("clinic"))


def test_a_task_whose_key_is_its_secret_gets_signals_by_that_key(clinic):
    number = unique("patient")

    def say(words, key):
        agent, input = "conversation" + clinic.suffix, {"number": number}
        return signalling.deliver(COMMAND_LINE, agent, number, "said", words, key, input=input)

    task, _ = say(f"I am {number}.", key := unique("request"))
    assert say(f"I am {number}.", key) == (task, False)
    assert say("Goodbye.", None) == (task, False)
    Run(task).result()
    assert clinic.lines(number) == [f"I am {number}. Goodbye."]


def test_ordinary_fields_and_amounts_are_shown_beside_a_secret_object(clinic):
    task = clinic.start("checkout", method={"type": "card", "pin": "4938"})
    request = task.pending_approval()
    shown = codec.plain(reading.part(task.id, request.arguments))
    assert shown == {"order": "order-17", "amount": "4938.50", "rate": 0.4938, "card_on_file": True}
    approve(request)
    assert task.result() == {"order": "order-17", "card": True, "pin": "[secret]"}


def test_arguments_that_are_withheld_whole_cannot_be_edited(clinic):
    task = clinic.start("reorder", password="card_on_file")
    request, approver = task.pending_approval(), signed_in("approver")
    assert approver.get(f"/approvals/{request.id}/").status_code == 200
    with pytest.raises(Invalid, match="All of its arguments are secret"):
        edits.propose(actor("approver"), request.id, request.digest, {"order": "18"}, "Wrong one.")
    approve(request), task.result()


def test_a_secret_subject_survives_a_retry_and_is_then_erased_everywhere(clinic, tmp_path):
    number, form = unique("patient"), tmp_path / "form"
    task = clinic.start("ward", number=number, path=str(form)).reaches("failed")
    form.touch()
    actions.retry(COMMAND_LINE, task.id)
    assert task.result() == {"number": "[secret]"}
    assert clinic.lines(number) == [f"enrolled {number}"]

    # With any hold in force, an erasure checks the subjects of each task's ancestors.
    hold = holds.place(COMMAND_LINE, "Another matter.", subject=unique("someone"))
    try:
        erase(subject=number)
    finally:
        holds.release(COMMAND_LINE, hold.facts.hold, "Settled.")
    until(lambda: not holding(number), "the payloads to go")
    auditor = signed_in("auditor")
    for id in Task.objects.filter(root=task.id).values_list("id", flat=True):
        with transaction.atomic():
            assert chains.check_range(id, id).damage == []
        assert auditor.get(f"/tasks/{id}/").status_code == 200
