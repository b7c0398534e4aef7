"""What runs after a wait is what was recorded before it, or else nothing."""

import signal
from decimal import Decimal
from uuid import UUID

import pytest

from console.http.pages.errors import explain
from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.format.events import Damaged, TooNew
from ledger.format.facts.base import TYPES
from ledger.store import reading, writer
from tests.support.api import Api
from tests.support.tasks import approve, tamper
from workers import actions
from workers.engine.running import blocks


def test_the_amount_that_was_approved_is_sent_once_after_a_restart(own_shop, target, order):
    target.script(order, "quote", "50", "500")
    worker = own_shop.worker()
    task = own_shop.start(order, "gated")
    approval = task.pending_approval()
    assert worker.stop() == 0
    approve(approval)  # While no worker runs.
    assert task.row.status == "queued"
    own_shop.worker()
    task.result()
    assert [refund["amount"] for refund in target.refunds[order]] == ["50"]
    assert task.types().count("task.claimed") == 2


@pytest.mark.slow
def test_changed_code_blocks_waiting_tasks_until_it_is_restored(own_shop, target, order):
    worker = own_shop.worker()
    tasks = {change: own_shop.start(order + change, "gated") for change in ("rename", "arguments")}
    approvals = {change: task.pending_approval() for change, task in tasks.items()}
    for change, task in tasks.items():
        worker.stop()
        worker = own_shop.worker(TEST_CHANGE=change)
        approve(approvals[change])
        assert task.reaches("blocked").row.blocked == "diverged"
        assert target.requests[order + change] == []

    suffix = own_shop.suffix
    said = f"the ledger has tool gated{suffix}, but the code called tool renamed{suffix}."
    assert said in tasks["rename"].outcome
    parts = tasks["arguments"].events("task.blocked")[0].facts.parts
    shown = [reading.part(tasks["arguments"].id, parts[n]) for n in ("recorded", "requested")]
    assert [codec.decode(part)["amount"] for part in shown] == [Decimal(250), Decimal(251)]

    worker.stop()
    own_shop.worker()
    for change, task in tasks.items():
        actions.resume(COMMAND_LINE, task.id)
        assert [task.result()] == target.refunds[order + change]


EVENT = "WHERE chain = %s AND type = 'step.completed'"
DAMAGE = {
    "missing event": f"DELETE FROM ledger_event {EVENT}",
    "missing first event": "DELETE FROM ledger_event WHERE chain = %s AND seq = 1",
    "missing pause": "DELETE FROM ledger_event WHERE chain = %s AND type = 'task.paused'",
    "altered facts": f"UPDATE ledger_event SET facts = facts || ' '::bytea {EVENT}",
    "altered header": f"UPDATE ledger_event SET header = header || ' '::bytea {EVENT}",
    "altered parts": """UPDATE ledger_part
        SET ciphertext = set_byte(ciphertext, 30, get_byte(ciphertext, 30) # 1) WHERE chain = %s""",
    "altered table": "UPDATE ledger_intent SET attempt_limit = 99 WHERE task = %s",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_history_blocks_its_task(shop, target, order, damage):
    task = shop.start(order, "gated")
    approve_later = task.pending_approval()
    actions.pause(COMMAND_LINE, task.id)
    approve(approve_later)
    tamper(DAMAGE[damage], task.id)
    actions.resume(COMMAND_LINE, task.id)
    assert task.reaches("blocked").row.blocked == "damaged"
    assert target.requests[order] == []
    assert target.passed[order].count("quote") == 1
    actions.kill(COMMAND_LINE, task.id)
    assert task.row.status == "killed"


def test_an_event_of_a_newer_release_calls_for_an_upgrade_and_no_restore(
    publish, undone, monkeypatch
):
    undone()
    task = Api.holding("operator").start(publish())["id"]
    actions.pause(COMMAND_LINE, id := UUID(task))
    with monkeypatch.context() as older:
        older.delitem(TYPES, "task.paused")
        with pytest.raises(TooNew) as unread:
            reading.event(id, 2)
    writer.append(writer.FromTables(id), "test", lambda draft: blocks.block(draft, unread.value))
    for advice in (Api.holding("admin").get(f"/tasks/{id}")["reason"], str(explain(unread.value))):
        assert "Upgrade" in advice and "backup" not in advice


def test_a_cut_off_outcome_does_not_let_the_call_run_again(own_shop, target, order):
    worker = own_shop.worker()
    hold = target.hold(order, "after_outcome")
    task = own_shop.start(order, "idempotent")
    assert hold.pid
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq >= %s", task.id, task.intent.seq)
    hold.release("exit")
    assert task.reaches("blocked").row.blocked == "damaged"
    assert (len(target.requests[order]), worker.popen.poll()) == (1, None)


def test_an_approval_forged_in_the_tables_sends_nothing(shop, target, order):
    task = shop.start(order, "gated")
    task.pending_approval()
    tamper("UPDATE ledger_approval SET status = 'approved' WHERE task = %s", task.id)
    tamper("UPDATE ledger_intent SET status = 'ready', next = 'attempt' WHERE task = %s", task.id)
    tamper("UPDATE ledger_task SET ready_at = now() WHERE id = %s", task.id)
    assert task.reaches("blocked").row.blocked == "damaged"
    assert target.requests[order] == []


def test_arguments_swapped_under_a_request_cannot_be_approved(shop, order):
    task = shop.start(order, "gated")
    approval = task.pending_approval()
    tamper("UPDATE ledger_approval SET arguments = %s WHERE task = %s", task.row.input, task.id)
    with pytest.raises(Damaged, match="is not what the events say"):
        approve(approval)


def test_recovery_goes_by_what_the_attempt_recorded_not_by_newer_code(own_shop, target, order):
    worker = own_shop.worker()
    hold = target.hold(order, "after_effect")
    task = own_shop.start(order, "plain")
    assert hold.pid
    own_shop.worker(TEST_CHANGE="claims_idempotent")
    worker.stop(signal.SIGKILL)
    assert task.left_to_a_person().why == "no_recovery"
    assert len(target.requests[order]) == 1
