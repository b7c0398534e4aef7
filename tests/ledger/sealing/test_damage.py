"""What a database superuser can do, with the triggers off, and what must not look like it."""

import subprocess
from pathlib import Path
from uuid import uuid4

import pytest
from django.db import connection, transaction

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.format import events, records
from ledger.format import facts as f
from ledger.format.events import SYSTEM, ChainEnd
from ledger.models import Intent, Leaf, Task
from ledger.sealing import sealer
from ledger.store import keyfile, reading, tables, writer
from ledger.store.database import query
from ledger.verify import rebuilding
from tests.support.ledgers import PRIVATE, Ledger
from tests.support.tasks import Run, tamper
from workers.register import keeping


def findings():
    return [(damage.chain, damage.seq, damage.kind) for damage in verify.verify().damage]


def change_a_byte(task):
    header = reading.stored_events(task, 2, 1)[0].header.replace(b'"at":"2', b'"at":"3')
    tamper("UPDATE ledger_event SET header = %s WHERE chain = %s AND seq = 3", header, task)


def delete_an_event(task):
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq = 3", task)


def cut_the_tail(task):
    """With the tables set back to match, so that only the log knows."""
    header = reading.stored_events(task, 0, 1)[0].header
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq > 1", task)
    tamper(
        "UPDATE ledger_task SET seq = 1, head = %s WHERE id = %s", events.leaf_hash(header), task
    )


def delete_the_task(task):
    for table in tables.ALL:
        query(f"DELETE FROM {table.name} WHERE {table.task} = %(task)s", {"task": task})
    for name in ("ledger_event", "ledger_part"):
        tamper(f"DELETE FROM {name} WHERE chain = %s", task)


def swap_two_events(task):
    """With their headers, which name their old places."""
    tamper("UPDATE ledger_event SET header = header WHERE chain = %s", task)
    renumber_two_events(task)


def renumber_two_events(task):
    for old, new in ((3, 99), (4, 3), (99, 4)):
        tamper("UPDATE ledger_event SET seq = %s WHERE chain = %s AND seq = %s", new, task, old)


def recompute(task, keys=None):
    """Every event again, by another actor, each hash and tag made anew."""
    end = ChainEnd(task)
    for old, _ in list(reading.follow(end)):
        said = records.fields(old.header, "at", "agent", "ref", "action")
        new, row = events.make(keys or keyfile.keys(), end, old.facts, actor="command2", **said)
        columns = "header = %s, facts = %s, salt = %s, tag = %s, actor = 'command2'"
        tamper(
            f"UPDATE ledger_event SET {columns} WHERE chain = %s AND seq = %s",
            *row[1:],
            task,
            row.seq,
        )
        end = ChainEnd(task, row.seq, new.hash)


def recompute_without_the_keys(task):
    recompute(task, keyfile.keys().model_copy(update={"root": bytes(32)}))


def edit_a_table(task):
    tamper("UPDATE ledger_approval SET votes = '[]' WHERE task = %s", task)


@pytest.mark.parametrize(
    ("damage", "seq", "kind"),
    [
        (change_a_byte, 3, "forged"),
        (delete_an_event, 3, "missing"),
        (cut_the_tail, 2, "truncated"),
        (delete_the_task, None, "deleted"),
        (swap_two_events, 3, "reordered"),
        (renumber_two_events, 3, "forged"),
        (recompute, 1, "rewritten"),
        (recompute_without_the_keys, 1, "rewritten"),
        (edit_a_table, None, "table"),
    ],
)
def test_each_kind_of_damage_is_caught_and_told_apart(story, own, damage, seq, kind):
    damage(story.gated.id)
    assert findings() == [(story.gated.id, seq, kind)]


def test_a_task_deleted_with_its_leaves_leaves_a_hole_in_the_tree(story, own):
    delete_the_task(story.plain.id)
    tamper("DELETE FROM ledger_leaf WHERE chain = %s", story.plain.id)
    keeping.rebuild(COMMAND_LINE)  # Its entry in the register would give the task away too.
    assert findings() == [(SYSTEM, None, "tree")]


def test_an_event_kept_from_the_sealer_is_found_and_rebuild_queues_it(own):
    task = Run.unserved("unserved", b"{}").id
    query("DELETE FROM ledger_unsealed")
    assert findings() == [(task, 1, "unsealed")]
    rebuilding.rebuild(COMMAND_LINE)
    sealer.seal("command")
    assert (findings(), Leaf.objects.filter(chain=task).count()) == ([], 1)


def test_rebuild_restores_every_table_and_leaves_a_damaged_task_alone(story, own):
    before = {id: tables.load(id, whole=True) for id in Task.objects.values_list("id", flat=True)}
    query("TRUNCATE ledger_approval")
    query("UPDATE ledger_log SET seq = 1")
    Task.objects.filter(id=story.plain.id).update(id=uuid4())
    Intent.objects.update(status="nonsense")
    rebuilt = own.commands.run("rebuild")
    assert (rebuilt.returncode, rebuilt.stdout[-4:]) == (0, " 7.\n"), rebuilt
    assert {row.id: tables.load(row.id, whole=True) for row in Task.objects.all()} == before
    assert findings() == []

    cut_the_tail(story.gated.id)
    done = rebuilding.rebuild(COMMAND_LINE)
    assert (done.repaired, [damage.kind for damage in done.left.damage]) == (0, ["truncated"])


def test_a_part_may_be_absent_only_under_a_sealed_erasure_that_covers_it(story, own):
    task = story.plain

    def erase(**options):
        erased = f.PartsErased(request=uuid4(), why="request", **options)
        asked = f.ErasureRequested(request=erased.request, task=task.id, tasks=1, erased=1)
        writer.record("command", asked)
        writer.append(writer.FromTables(task.id), "command", lambda draft: draft.add(erased))
        with transaction.atomic():
            keeping.forget(task.id)

    erase(only=(task.row.input,))
    tamper("DELETE FROM ledger_part WHERE chain = %s AND prefix = %s", task.id, task.row.input[:32])
    assert findings() == []
    tamper("DELETE FROM ledger_part WHERE chain = %s", task.id)
    assert [kind for _, _, kind in findings()] == ["unerased"]
    erase()
    assert [kind for _, _, kind in findings()] == ["unerased"]
    sealer.seal("command")
    query("DELETE FROM ledger_intent WHERE task = %(task)s", {"task": task.id})
    assert (rebuilding.rebuild(COMMAND_LINE).repaired, findings()) == (1, [])


def test_a_hundred_events_in_one_instant_and_a_dump_and_restore_raise_no_alarm(
    story, own, tmp_path
):
    def toggle(draft):
        for _ in range(50):
            draft.add(f.TaskPaused()), draft.add(f.TaskResumed())

    writer.append(writer.FromTables(story.pending.id), "command", toggle)
    [(data,)] = query("SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    programs, dump = Path(data), tmp_path / "dump.sql"
    subprocess.run([programs / "pg_dump", own.conninfo, "-f", dump], check=True)
    for clear in (PRIVATE, "Not in the books"):
        assert clear not in dump.read_text() and clear.encode().hex() not in dump.read_text()

    restored = Ledger.new(own.home)
    load = [programs / "psql", "-qX", "-vON_ERROR_STOP=1", restored.conninfo, "-f", dump]
    subprocess.run(load, check=True, capture_output=True)
    with restored.in_use():
        assert connection.connection.info.dbname == restored.database
        assert findings() == []
        assert sealer.seal("command").size == verify.verify().events
        assert findings() == []


def test_a_second_process_shares_the_work_and_sees_the_same_snapshot(story, own, monkeypatch):
    delete_an_event(story.gated.id), edit_a_table(story.pending.id), change_a_byte(story.plain.id)
    alone = verify.verify()
    monkeypatch.setattr("ledger.format.parallel.MIN_EVENTS", 0)
    monkeypatch.setattr("ledger.verify.chains._EVENTS_PER_RANGE", 10)
    for name in ("COUNTERFOIL_HOME", "DATABASE_URL"):
        monkeypatch.setenv(name, own.commands.env[name])
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "console.settings")
    shared = verify.verify()
    assert (shared.tasks, shared.events) == (alone.tasks, alone.events)
    assert sorted(map(str, shared.damage)) == sorted(map(str, alone.damage)) != []
