import shutil

import pytest

from approvals.policy import controls
from approvals.stops import emergency, integrity
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.models import Approval
from ledger.sealing import alarms, sealer, tree, witness
from ledger.store import reading, writer
from tests.support.api import Api
from tests.support.tasks import Shop, approve, tamper
from tests.support.waiting import until
from workers import actions
from workers.actions import restoring

pytestmark = pytest.mark.slow


def grow():
    writer.record("command", f.LogHeartbeat())
    return sealer.seal("command")


def test_a_restored_backup_sends_nothing_again_until_people_have_looked(story, own, target):
    shop, task = Shop(own.commands, target), story.pending
    shop.env = story.shop.env
    order = task.part(task.row.input)["order"]
    approve(first := task.pending_approval())
    sealer.seal("command")
    backup = own.back_up()
    shop.worker(1)
    task.reaches("completed")
    lost = sealer.seal("command")
    assert len(target.refunds[order]) == 1

    own.restore(backup)  # Under the worker, and with no watchdog to warn it.
    task.reaches("waiting", "stop")
    [alarm], [stop] = alarms.in_force(), controls.current().stops
    assert (alarm.facts.cause, alarm.facts.kind) == ("diverged", "checkpoint")
    for refused in (
        lambda: sealer.seal("command"),
        lambda: emergency.lift(COMMAND_LINE, stop),
        lambda: integrity.close_alarm(COMMAND_LINE, alarm.facts.alarm, "It is fine."),
    ):
        with pytest.raises(Conflict):
            refused()
    assert witness.read(own.home) == lost
    assert [damage.kind for damage in verify.verify().damage] == ["checkpoint"]

    accepted = own.commands.run("restore", "accept", "--reason", "The disk failed.")
    assert "paused for review: 2. Approvals to be given again: 1." in accepted.stdout, accepted
    [restored] = reading.system_events(["log.restored"])
    assert restored.facts.checkpoint == lost.note
    assert tree.head().origin != lost.origin
    assert (alarms.in_force(), controls.current().stops, verify.verify().damage) == ([], {}, [])
    assert (task.row.status, Approval.objects.get(id=first.id).status) == ("paused", "void")

    own.commands.watchdog()
    actions.resume(COMMAND_LINE, task.id)
    assert task.pending_approval().id != first.id
    assert len(target.refunds[order]) == 1


def test_a_backup_that_has_grown_as_long_again_is_still_noticed(own):
    backup, kept = own.back_up(), witness.read(own.home)
    lost = grow()
    own.restore(backup)
    witness.path(own.home).write_text(kept.note)
    assert (grow().size, grow().size) == (lost.size, lost.size + 1)
    witness.path(own.home).write_text(lost.note)
    own.commands.watchdog()
    until(lambda: controls.current().stops)
    assert tree.head().size == lost.size + 1


def test_the_copy_elsewhere_notices_when_the_home_was_restored_too(own, tmp_path, settings):
    settings.CHECKPOINT_FOLDER = tmp_path
    backup, kept = own.back_up(), witness.read(own.home)
    lost = grow()
    witness.advance(tmp_path)
    own.restore(backup)
    witness.path(own.home).write_text(kept.note)
    integrity.check("worker:test")
    assert str(tmp_path) in alarms.in_force("diverged")[0].detail
    assert restoring.accept(COMMAND_LINE, "The machine was lost.").last_known == lost
    assert witness.check(witness.folders()).origin != lost.origin


def test_a_restore_that_no_checkpoint_shows_can_be_declared(story, own):
    approve(first := story.pending.pending_approval())
    sealer.seal("command")
    own.restore(own.back_up())
    witness.path(own.home).unlink()
    accepted = own.commands.run("restore", "accept", "--force", "--reason", "The machine was lost.")
    assert "How many were lost is not known." in accepted.stdout, accepted
    assert story.pending.row.status == "paused"
    assert Approval.objects.get(id=first.id).status == "void"
    assert (alarms.in_force(), controls.current().stops, verify.verify().damage) == ([], {}, [])


def test_an_alarm_whose_cause_was_mended_can_be_closed(own):
    kept = witness.path(own.home)
    shutil.copy(kept, own.home / "aside")
    kept.write_text("")
    integrity.check("worker:test")
    [alarm] = alarms.in_force()
    shutil.copy(own.home / "aside", kept)
    [shown] = (admin := Api.holding("admin")).all("/alarms")
    why = {"reason": "A copy was cut short."}
    assert admin.post(f"/alarms/{alarm.facts.alarm}/close", why) == shown
    assert (alarms.in_force(), controls.current().stops) == ([], {})
    assert grow().origin == tree.open_note((own.home / "aside").read_text()).origin


def test_only_a_real_backup_that_is_really_behind_can_be_accepted(own):
    with pytest.raises(Conflict, match="add --force"):
        restoring.accept(COMMAND_LINE, "Just in case.")
    tamper("DELETE FROM ledger_leaf WHERE index > 10")
    with pytest.raises(Conflict, match="No backup is like that"):
        restoring.accept(COMMAND_LINE, "Covering up.", force=True)
