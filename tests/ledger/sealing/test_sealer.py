import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import connection, transaction
from standardwebhooks import Webhook

from approvals.stops import integrity
from console.audit import copies
from console.notifications import sender
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, StartupError
from ledger.format.events import SYSTEM, Damaged
from ledger.format.tlog import checkpoints, notes
from ledger.models import Event, Head, Leaf, Part, Unsealed
from ledger.sealing import alarms, proofs, rotation, sealer, tree, witness
from ledger.store import keyfile, reading
from ledger.store.database import query
from tests.console.notifications.servers import Receiver
from tests.support.environment import read_variables
from tests.support.tasks import Run
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def new_task():
    return Run.unserved("unserved", b"{}").id


def seal():
    return sealer.seal("command")


def test_racing_sealers_and_writers_make_one_log_whose_checkpoints_only_advance(own):
    def work(_):
        seen = [(new_task(), seal())[1] for _ in range(10)]
        connection.close()
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(work, range(4)))
    last = witness.read(own.home)
    assert last.size == Event.objects.count() == Leaf.objects.count()
    for published in seen:
        assert all(map(tree.extends, [*published[1:], last], published))
    assert verify.verify().damage == []


def test_an_append_does_not_wait_for_a_sealer(own):
    with ThreadPoolExecutor(1) as pool, sealer.locked():
        task = pool.submit(lambda: (new_task(), connection.close())[0]).result(30)
    assert Unsealed.objects.filter(chain=task).exists()


def test_a_transaction_that_commits_late_is_sealed_all_the_same(own):
    written, go_on = threading.Event(), threading.Event()

    def dawdle():
        with transaction.atomic():
            task = new_task()
            written.set()
            go_on.wait(30)
        connection.close()
        return task

    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(dawdle)
        written.wait(30)
        prompt = new_task()
        seal()
        assert verify.verify().damage == []
        go_on.set()
    seal()
    assert Leaf.objects.get(chain=late.result()).index > Leaf.objects.get(chain=prompt).index
    assert verify.verify().damage == []


def test_what_was_not_written_with_the_keys_is_never_signed(own):
    forged, honest = new_task(), new_task()
    with psycopg.connect(own.conninfo, options="-c session_replication_role=replica") as admin:
        admin.execute("UPDATE ledger_event SET tag = 'x' WHERE chain = %s", [forged])
    seal()
    assert [leaf.chain for leaf in Leaf.objects.filter(chain__in=[forged, honest])] == [honest]
    [alarm] = alarms.in_force()
    assert (alarm.facts.cause, alarm.facts.task, alarm.facts.seq) == ("unsealable", forged, 1)


def test_a_head_that_is_not_ours_is_not_built_on(own):
    new_task()
    head = tree.head()
    Head.objects.update(note=checkpoints.sign(head.origin, bytes(32), head.size, head.root).note)
    with pytest.raises(Damaged, match="not signed by a trusted key"):
        seal()
    assert witness.read(own.home) == head


def test_a_quiet_log_gets_one_leaf_an_hour(own):
    beats = Event.objects.filter(chain=SYSTEM, type="log.heartbeat")
    sealer.heartbeat("command")
    assert not beats.exists()
    later = "SELECT clock_timestamp() + interval '61 min'"
    query(
        f"CREATE OR REPLACE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql AS $${later}$$"
    )
    until(lambda: sealer.heartbeat("command") or beats.exists())
    sealer.heartbeat("command")
    assert beats.count() == 1


def test_after_rotations_all_is_still_readable_and_provable_from_the_first_key(story, own):
    first, old_keys = tree.head(), keyfile.path().read_text()
    second = own.commands.run("rotate", "signing").stdout.strip()
    prepared = rotation.prepare_encryption(COMMAND_LINE)
    assert Part.objects.get(chain=new_task()).key != prepared
    assert rotation.rotate_encryption(COMMAND_LINE) == prepared
    assert Part.objects.get(chain=new_task()).key == prepared
    assert str(seal().key) == second != str(first.key)
    assert json.loads(old_keys)["signers"][0]["seed"] not in keyfile.path().read_text()

    [rotated] = reading.system_events(["signing_key.rotated"])
    trusted = notes.succession(first.key, rotated.facts.endorsements)
    header = reading.stored_events(story.plain.id, 0, 1)[0].header
    proof = proofs.inclusion(COMMAND_LINE, story.plain.id, 1).text
    assert checkpoints.check_inclusion(proof, header, trusted)[1] == tree.head()
    assert verify.verify().damage == []


def test_a_machine_with_the_retired_signing_key_signs_nothing_and_raises_no_alarm(own):
    old_keys = keyfile.path().read_text()
    rotation.rotate_signing(COMMAND_LINE)
    keyfile.path().write_text(old_keys)
    integrity.check("worker:test")
    with pytest.raises(Conflict, match="changed on another machine"):
        seal()
    assert alarms.in_force() == []


def test_the_watchdog_seals_and_sends_the_checkpoint_to_a_folder_and_a_webhook(own, tmp_path):
    receiver, secret, task = Receiver(), sender.new_secret(), new_task()
    own.commands.watchdog(
        COUNTERFOIL_CHECKPOINT_FOLDER=str(tmp_path),
        COUNTERFOIL_CHECKPOINT_URL=receiver.url,
        COUNTERFOIL_CHECKPOINT_SECRET=secret,
        COUNTERFOIL_WEBHOOK_NETWORKS="127.0.0.1",
    )
    until(Leaf.objects.filter(chain=task).exists)
    got = receiver.wait(1)
    sent = tree.open_note(Webhook(secret).verify(got.body, got.headers)["data"]["checkpoint"])
    until(lambda: len(copies.statuses()) == 2)
    assert len(list(tmp_path.glob("*.checkpoint"))) == 2
    assert all(tree.extends(tree.head(), old) for old in (sent, witness.read(tmp_path)))
    receiver.close()


def test_a_folder_that_is_not_there_is_reported_and_stops_nothing(own, tmp_path, settings):
    gone = tmp_path / "unmounted"
    settings.CHECKPOINT_FOLDER = gone
    integrity.check("worker:test")
    copies.duty("command", "folder", lambda head: copies.to_folder(gone, head))()
    assert [copy.error for copy in copies.statuses()] == ["No such file or directory."]
    assert alarms.in_force() == []


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("CHECKPOINT_FOLDER", "copies", "full path"),
        ("CHECKPOINT_URL", "example.com", "must look like"),
        ("CHECKPOINT_URL", "https://example.com", "needs COUNTERFOIL_CHECKPOINT_SECRET"),
        ("VERIFY_HOURS", "daily", "whole number"),
    ],
)
def test_a_setting_that_cannot_be_used_says_why(name, value, advice):
    with pytest.raises(StartupError, match=advice):
        read_variables({f"COUNTERFOIL_{name}": value})
