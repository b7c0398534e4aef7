from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django import db
from django.db import connection

from ledger import verify
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.store import clock, writer
from ledger.store.database import query
from tests.support.tasks import tamper


def append(task, decide, **options):
    return writer.append(writer.FromTables(task.id), "command", decide, **options)


def toggle(draft):
    draft.add(f.TaskResumed() if draft.state.task.paused else f.TaskPaused(), reason=b'"why"')


def test_racing_writers_each_decide_on_the_state_that_they_write_on(task):
    def write(_):
        for _ in range(10):
            append(task, toggle)
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert task.types()[1:] == ["task.paused", "task.resumed"] * 20
    assert verify.check_task(task.id) == 41


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_whose_reply_is_lost_is_written_exactly_once(task, monkeypatch, lands):
    commit = writer._commit

    def lose_the_reply(draft, epoch):
        monkeypatch.setattr(writer, "_commit", commit)
        if lands:
            commit(draft, epoch)
        query("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(writer, "_commit", lose_the_reply)
    append(task, toggle)
    assert task.types() == ["task.created", "task.paused"]


def test_an_earlier_epoch_or_an_expired_lease_is_fenced(held):
    append(held, toggle, epoch=1)
    with pytest.raises(writer.Fenced):
        append(held, toggle, epoch=0)
    tamper("UPDATE ledger_task SET lease_until = now() WHERE id = %s", held.id)
    with pytest.raises(writer.Fenced):
        append(held, toggle, epoch=1)
    assert held.types()[2:] == ["task.paused"]


def test_a_decision_that_has_grown_stale_is_made_again(task):
    times = []

    def decide(draft):
        if not times:
            draft.at -= timedelta(seconds=11)
        times.append(draft.at)
        draft.add(f.TaskPaused())

    append(task, decide)
    assert [task.events()[-1].header.at] == times[1:]


def test_nothing_is_written_if_the_fold_refuses_any_event(held):
    def decide(draft):
        draft.add(f.TaskPaused())
        draft.add(f.TaskClaimed(worker="worker:other", epoch=2))

    with pytest.raises(Damaged, match="another worker holds the task"):
        append(held, decide)
    assert held.row.seq == 2


def test_the_hot_path_is_one_prepared_statement(task):
    append(task, toggle)
    before = _runs()
    append(task, toggle)
    assert _runs() == before + 1


def _runs():
    sql = """SELECT sum(generic_plans + custom_plans) FROM pg_prepared_statements
              WHERE statement ~ '^\\s+WITH\\s+guards'"""
    return query(sql)[0][0]


@pytest.mark.parametrize("table", ["ledger_compactevent", "ledger_part", "ledger_leaf"])
@pytest.mark.parametrize("sql", ["UPDATE {} SET chain = chain", "DELETE FROM {}", "TRUNCATE {}"])
def test_the_record_refuses_every_change(task, table, sql):
    with pytest.raises(db.Error, match="append-only"), connection.cursor() as cursor:
        cursor.execute(sql.format(table))


def test_no_table_holds_a_payload_in_clear(task):
    for table in connection.introspection.table_names():
        sql = f"SELECT count(*) FROM {table} row WHERE row::text ~ %(text)s"
        assert query(sql, {"text": f"4242-private|{b'4242-private'.hex()}"}) == [(0,)], table


def test_events_take_the_databases_time(task, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 0)
    append(task, toggle)
    assert abs(task.events()[-1].header.at - query("SELECT now()")[0][0]) < timedelta(minutes=1)
    assert clock.now().utcoffset() == timedelta(0)
