import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.store import writer
from ledger.viewing import timeline
from tests.support.tasks import actor, tamper


def flip(table, column, where="seq = 2"):
    change = f"set_byte({column}, 1, get_byte({column}, 1) # 1)"
    return f"UPDATE {table} SET {column} = {change} WHERE chain = %s AND {where}"


CASES = [
    ("DELETE FROM ledger_event WHERE chain = %s AND seq = 2", "missing", 2),
    ("DELETE FROM ledger_event WHERE chain = %s AND seq = 3", "truncated", 3),
    ("DELETE FROM ledger_event WHERE chain = %s", "deleted", None),
    ("UPDATE ledger_event SET seq = 4 WHERE chain = %s AND seq = 2", "missing", 2),
    (flip("ledger_event", "header"), "header", 2),
    (flip("ledger_event", "tag"), "forged", 2),
    (flip("ledger_event", "facts"), "body", 2),
    (flip("ledger_event", "salt"), "body", 2),
    (flip("ledger_part", "ciphertext", "true"), "part", 1),
    ("DELETE FROM ledger_part WHERE chain = %s", "unerased", 1),
    ("UPDATE ledger_event SET actor = 'user:x' WHERE chain = %s AND seq = 2", "forged", 2),
    (
        "UPDATE ledger_event SET header = header, actor = 'x' WHERE chain = %s AND seq = 2",
        "table",
        2,
    ),
    ("UPDATE ledger_task SET status = 'completed' WHERE id = %s", "table", None),
    ("UPDATE ledger_task SET status = 'nonsense' WHERE id = %s", "table", None),
    ("UPDATE ledger_task SET seq = 9 WHERE id = %s", "table", None),
    ("DELETE FROM ledger_task WHERE id = %s", "table", None),
]


@pytest.fixture
def paused(task):
    for facts in (f.TaskPaused(), f.TaskPaused()):
        writer.append(writer.FromTables(task.id), "command", lambda d, facts=facts: d.add(facts))
    return task


@pytest.mark.parametrize(("sql", "kind", "seq"), CASES)
def test_damage_is_found_and_located(paused, sql, kind, seq):
    assert verify.check_task(paused.id) == 3
    tamper(sql, paused.id)
    with pytest.raises(Damaged) as caught:
        verify.check_task(paused.id)
    assert (caught.value.kind, caught.value.seq) == (kind, seq)


def test_the_whole_ledger_is_searched_even_for_a_task_with_no_row(paused):
    tamper("DELETE FROM ledger_task WHERE id = %s", paused.id)
    tamper("DELETE FROM ledger_event WHERE chain = %s", paused.id)
    assert paused.id in [damage.chain for damage in verify.verify().damage]


def test_the_timeline_shows_damage_in_its_place_and_the_rest_around_it(paused):
    tamper(flip("ledger_event", "facts"), paused.id)
    entries = timeline.read(COMMAND_LINE, paused.row, 0, 10)
    assert [entry.damage and entry.damage.kind for entry in entries] == [None, "body", None]


def test_the_timeline_withholds_parts_from_a_viewer_and_defers_large_ones(task):
    def state(reader, **options):
        return timeline.read(reader, task.row, 0, 10, **options)[0].parts["input"].state

    assert state(actor("viewer")) == "withheld"
    assert (state(COMMAND_LINE), state(COMMAND_LINE, largest=5)) == ("shown", "large")
