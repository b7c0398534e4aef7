"""Events and intents are stored in a narrow form, and read back exactly as they were written."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from django.db import connections, transaction

from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import ChainEnd, Damaged
from ledger.format.state import AttemptState
from ledger.models import Intent
from ledger.models.fields import RecordField
from ledger.models.record import MENTIONING, ROUTINE
from ledger.store import compaction, reading, writer
from ledger.store.database import query
from ledger.store.queries.timeline import search
from ledger.verify import chains
from tests.support.tasks import insert_event, tamper
from tests.support.waiting import unique

EVERY_CHARACTER = "".join(map(chr, range(1, 0x100))) + "\u2028\ufffd\U0001f600"


def damage_to(task):
    """What a worker and the verifier each say of the task."""
    with pytest.raises(Damaged) as read:
        list(reading.follow(ChainEnd(task)))
    return read.value.kind, *(damage.kind for damage in chains.check_range(task, task).damage)


@pytest.mark.parametrize("microsecond", [0, 7, 120_000, 999_999])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
def test_any_text_and_time_read_back_byte_for_byte(ledger, undone, zone, microsecond):
    undone()
    query(f"SET LOCAL timezone = '{zone}'")
    task, written = uuid4(), []

    def begin(draft):
        draft.at = draft.at.replace(microsecond=microsecond)
        draft.add(f.TaskCreated(version=EVERY_CHARACTER), input=b"{}")
        draft.add(f.TaskClaimed(worker="worker:test", epoch=1))
        for number, phrase in enumerate(compaction.PHRASES["step.completed"]):
            step = {"attempt": 1, "form": "value", "took_ms": 0}
            done = f.StepCompleted(address=str(number), name=phrase, **step)
            draft.add(done, ref=number + 1, arguments=b"{}", result=b"1", third=b"2")
        written[:] = draft.stored

    writer.create(task, EVERY_CHARACTER, EVERY_CHARACTER, begin)
    assert reading.stored_events(task, 0, 10) == written
    times = query("SELECT DISTINCT at FROM ledger_event WHERE chain = %(task)s", {"task": task})
    assert times == [(events.parse_header(written[0].header).at,)]


def test_the_database_knows_every_phrase(ledger):
    sql = "SELECT ledger_facts(%(type)s, %(code)s, '\\xaa', '\\xbb', %(intent)s::uuid)"
    ids = {1: "aa", 2: "bb", 3: str(intent := uuid4())}
    for type, phrases in compaction.PHRASES.items():
        for code, phrase in enumerate(phrases, 4):
            found = query(sql, {"type": type, "code": chr(code), "intent": intent})
            assert found == [(phrase.translate(ids).encode(),)]


def test_a_plain_call_is_stored_in_few_bytes(story, own):
    """A new fact may end the match of a phrase. Nothing else would notice, as no byte is lost."""
    sql = """SELECT type, max(length(short_facts)), bool_and(header IS NULL AND facts IS NULL)
               FROM ledger_compactevent WHERE chain = %(task)s GROUP BY type"""
    stored = query(sql, {"task": story.plain.id})
    assert {type for type, *_ in stored} >= compaction.PHRASES.keys() - {"model.replied"}
    assert [row for row in stored if not (row[2] and row[1] < 130)] == []


def flipped(column):
    return f"{column} = set_byte({column}, 3, get_byte({column}, 3) # 1)"


def test_a_change_to_any_column_is_noticed(story, own):
    task = story.plain.id
    changes = {
        "forged": [
            *map(flipped, ("prev", "action", "body", "tag")),
            *(f"{column} = NULL" for column in ("prev", "action", "body", "ref", "agent")),
            *(f"{column} = {column} || 'x'" for column in ("type", "agent", "actor")),
            "ref = ref + 1",
            "at_second = at_second + interval '1 s'",
            "at_micros = (at_micros + 1) %% 1000000",
        ],
        "header": [
            "at_second = (at_second::text || ' BC')::timestamptz",
            "at_second = at_second - interval '1 s', at_micros = at_micros + 1000000",
            "header = ''",
        ],
        "body": [
            *map(flipped, ("salt", "first_part")),
            *(f"{column} = NULL" for column in ("first_part", "intent", "short_facts")),
            "intent = gen_random_uuid()",
            "short_facts = short_facts || ' '",
            "facts = '{}'",
        ],
    }
    cases = [(kind, "intent.created", change) for kind in changes for change in changes[kind]]
    for kind, type, change in [*cases, ("body", "step.completed", flipped("second_part"))]:
        with transaction.atomic():
            sql = f"UPDATE ledger_compactevent SET {change} WHERE chain = %s AND type = %s"
            tamper(sql, task, type)
            assert damage_to(task) == (kind, kind), change
            transaction.set_rollback(True)


def test_an_event_that_is_filed_under_another_second_is_noticed(task, undone):
    """Its header and its `at` stay as they were, but a search of its period would miss it."""
    undone()
    moved = "at_second = at_second - interval '9 s', at_micros = at_micros + 9000000"
    tamper("UPDATE ledger_event SET header = header WHERE chain = %s", task.id)
    assert not chains.check_range(task.id, task.id).damage
    tamper(f"UPDATE ledger_compactevent SET {moved} WHERE chain = %s", task.id)
    [damage] = chains.check_range(task.id, task.id).damage
    assert "its search columns differ" in damage.detail


@pytest.mark.parametrize("later", [{"actor": "other"}, {"at": datetime(2999, 1, 1, tzinfo=UTC)}])
def test_a_commit_has_one_time_and_one_actor(task, later):
    def decide(draft):
        draft.add(f.TaskPaused())
        vars(draft).update(later)
        draft.add(f.TaskResumed())

    with pytest.raises(ValueError, match="its time and its actor"):
        writer.append(writer.FromTables(task.id), "command", decide)
    assert task.types() == ["task.created"]


@pytest.mark.parametrize("head", ["upper(head)", "'nonsense'"])
def test_no_event_follows_a_head_that_is_no_hash(task, undone, head):
    undone()
    tamper(f"UPDATE ledger_task SET head = {head} WHERE id = %s", task.id)
    with pytest.raises(Damaged, match="is no hash"):
        writer.append(writer.FromTables(task.id), "command", lambda d: d.add(f.TaskPaused()))
    assert task.types() == ["task.created"]


def test_floats_keep_every_digit_on_a_server_that_rounds_them(ledger):
    other = connections.create_connection("default")
    options = other.settings_dict["OPTIONS"] | {"options": "-c extra_float_digits=0", "pool": None}
    other.settings_dict = other.settings_dict | {"OPTIONS": options}
    with contextlib.closing(other), other.cursor() as cursor:
        cursor.execute("SELECT to_json(ROW(1, 0.1::float8 + 0.2, 1)::ledger_backoff)->>'delay'")
        assert float(cursor.fetchone()[0]) == 0.1 + 0.2


def test_the_partial_indexes_have_the_types_that_queries_name(ledger):
    """If they differ, a query may read every event. Make the index again in a migration."""
    sql = """SELECT pg_get_expr(indpred, indrelid) FROM pg_index
              WHERE indexrelid = %(index)s::text::regclass"""
    for index, types in (("event_mentions", MENTIONING), ("event_notable", ROUTINE)):
        [(condition,)] = query(sql, {"index": index})
        assert set(re.findall(r"'([\w.]+)'", condition)) == set(types)


@pytest.mark.parametrize("half", ["prefix", "suffix"])
def test_a_part_under_another_commitment_is_missing(task, undone, half):
    undone()
    tamper(f"UPDATE ledger_part SET {half} = gen_random_uuid() WHERE chain = %s", task.id)
    assert damage_to(task.id) == ("part", "unerased")


def test_text_that_is_no_commitment_names_no_part(task):
    assert reading.stored_parts([(task.id, text) for text in ("", "z" * 64, "a b", "ab")]) == {}


def test_the_search_finds_each_event_once_however_they_fall_into_seconds(ledger, undone):
    undone()
    actor, chain, start = unique("actor"), uuid4(), datetime(2020, 1, 1, tzinfo=UTC)
    types = ["task.paused", "task.resumed"]
    times = [start + timedelta(milliseconds=n * n * 7) for n in range(40) for _ in range(2)]
    for seq, at in enumerate(times, 1):
        insert_event(chain, seq, types[seq % 3 == 0], at, actor)
    for limit in (1, 3, 25, 100):
        for first, last in ((0, 80), (21, 60)):
            found, before = [], (times[last - 1], chain, last + 1)
            while page := search(types, actor, None, times[first], before, limit):
                assert len(page) == min(limit, last - first // 2 * 2 - len(found))
                found += [stored.seq for *_, stored in page]
                before = (page[-1][1], chain, found[-1])
            assert found == list(range(last, first // 2 * 2, -1))


def test_the_composite_types_have_every_field_of_their_records(ledger):
    """PostgreSQL would drop a field that the type lacks. Add it with ALTER TYPE in a migration."""
    records = {"attempts": AttemptState, "backoff": f.Backoff, "ruling": f.Ruling}
    fields = [field for field in Intent._meta.fields if isinstance(field, RecordField)]
    for field in fields:
        sql = "SELECT attname::text FROM pg_attribute WHERE attrelid = %(type)s::text::regclass"
        names = {name for (name,) in query(sql, {"type": field.composite})}
        assert names == set(records.pop(field.name).__struct_fields__)
    assert not records


def test_the_orm_reads_filters_and_saves_an_intent_as_text_and_json(story, own):
    call = story.plain.intent
    sent = {"digest": call.digest, "ruling__effect": "allow", "attempts__0__state": "succeeded"}
    assert Intent.objects.exclude(attempts=[]).get(**sent).attempts[0]["number"] == 1
    call.save()
    assert chains.check_task(call.task)
