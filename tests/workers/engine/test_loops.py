"""Long loops: what they store, how far back they replay, and what stops them."""

import pytest

from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import cases, reading, writer
from ledger.store.database import query
from ledger.viewing import past, timeline
from tests.support.runners import ON_BOTH
from tests.support.tasks import Run, actor, approve, tamper
from workers import actions
from workers.engine.replay.history import History

pytestmark = pytest.mark.slow

STORED = """SELECT (SELECT sum(pg_column_size(p.*)) FROM ledger_part p WHERE chain = %(id)s)
                 + (SELECT sum(pg_column_size(e.*)) FROM ledger_compactevent e
                     WHERE chain = %(id)s)"""


def test_100_turns_over_an_800_kb_conversation_take_under_3_mb(crew):
    task = crew.start_agent("talker", turns=100, size=8192).reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, task.id, "go")
    assert task.result() == 201
    replies = task.events("model.replied")
    prompt = reading.part(task.id, replies[-1].facts.parts["arguments"])
    said = [task.part(reply.facts.parts["result"])["text"] for reply in replies[:-1]]
    assert [message["content"] for message in codec.decode(prompt)["messages"][1::2]] == said
    [(stored,)] = query(STORED, {"id": task.id})
    assert 800_000 < len(prompt) < stored < 3_000_000
    assert (task.row.tokens, task.row.cost_nanos) == (110_000, 450_000_000)


def test_an_intent_points_at_the_step_that_led_to_it(crew, order):
    task = crew.script(order, ("look", "a"), ("look", "b"), ("pay", "x"))
    task.result()
    cause = task.events("step.completed")[1].header.seq
    assert task.events("intent.created")[0].header.ref == cause


@ON_BOTH
def test_replay_starts_from_a_recent_continuation(crew, target, order):
    task = crew.start_agent("counter", order=order, left=120).reaches("waiting", "signal")
    (history := History(task.id)).load()
    assert (history.saved().continuation, list(history.replay.records)) == (120, ["120/0/1"])
    tamper("UPDATE ledger_event SET seq = -seq WHERE chain = %s AND seq < 150", task.id)
    History(task.id).load()  # It reads none of those.
    tamper("UPDATE ledger_event SET seq = -seq WHERE chain = %s AND seq < 0", task.id)
    tamper("UPDATE ledger_snapshot SET state = state || ' '::bytea WHERE task = %s", task.id)
    actions.signal(COMMAND_LINE, task.id, "go", 1000)
    assert (task.result(), len(target.passed[order])) == (1120, 120)
    assert past.state_at(task.row, 4).task.continuation == 1


@ON_BOTH
def test_a_runaway_loop_is_blocked_until_its_budget_is_raised(crew, target, order):
    task = crew.start_agent("runaway", order=order, same=False, until=40).reaches("blocked")
    assert (task.row.blocked, len(target.passed[order])) == ("budget", 30)
    assert "used 30 calls, of 30 calls" in task.outcome
    with pytest.raises(Invalid, match="higher"):
        actions.raise_budget(COMMAND_LINE, task.id, calls=10)
    actions.raise_budget(COMMAND_LINE, task.id, calls=100)
    assert (task.result(), len(target.passed[order])) == ("done", 40)


def test_raising_a_budget_does_not_lift_a_pause(crew, target, order):
    task = crew.start_agent("runaway", order=order, same=False, until=40).reaches("blocked")
    as_a_restore_does = f.TaskPaused()
    writer.append(writer.FromTables(task.id), COMMAND_LINE.id, lambda d: d.add(as_a_restore_does))
    actions.raise_budget(COMMAND_LINE, task.id, calls=100)
    assert (task.row.paused, len(target.passed[order])) == (True, 30)
    actions.resume(COMMAND_LINE, task.id)
    assert task.result() == "done"


def test_repeating_one_call_is_blocked_and_a_busy_loop_can_be_killed(crew, order):
    task = crew.start_agent("runaway", order=order, same=True).reaches("blocked")
    assert (task.row.blocked, task.row.calls) == ("repeating", 6)
    actions.raise_budget(COMMAND_LINE, task.id, calls=10**9, repeats=10**9)
    task.records("step.completed", 50)
    actions.kill(COMMAND_LINE, task.id)
    assert task.row.status == "killed"


def test_children_spend_their_parents_budget(crew, target, order):
    looks = [["look", str(n)] for n in range(7)]
    parent = crew.script(order, ("child", looks), ("child", looks), agent="stingy")
    blocked = parent.until(Task.objects.filter(source=parent.id, blocked="budget").first, "a block")
    assert len(target.passed[order]) <= 9
    actions.raise_budget(COMMAND_LINE, blocked.id, calls=50)
    assert parent.result() == [[None] * 7] * 2


@ON_BOTH
def test_checks_fail_loudly_and_a_result_can_be_partial_or_wrong(crew, target, order, paid):
    task = crew.start_agent("turn_checked", order=order).reaches("failed")
    assert (task.outcome["type"], paid()) == ("CheckFailed", [])
    target.script(order, "answer", "nonsense", "half")
    failed = crew.start_agent("checked", order=order).reaches("failed")
    with pytest.raises(Conflict, match="no result"):
        actions.judge(COMMAND_LINE, failed.id, right=True)
    task = crew.start_agent("checked", order=order)
    assert (task.result(), task.part(task.row.not_done)) == ("half", ["The ticket is still open."])
    actions.judge(actor("approver"), task.id, right=False)
    assert task.row.judged_right is False


def test_a_case_is_found_by_its_key_label_or_subject(crew, order):
    described = {"stage": "review", "labels": ["vip"], "subjects": "B@example.org", "due": 60}
    case = {"key": order, "title": "A title", "subjects": [f"{order}@example.org"]}
    task = crew.script(order, ("case", described), case=case)
    task.result()
    for kind, word in [("key", order), ("subject", f" {order}@EXAMPLE.org"), ("stage", "review")]:
        assert Task.objects.filter(id__in=cases.tagged(kind, word), id=task.id).exists()
    assert cases.Case.of(reading.part(task.id, task.row.case)).title == "A title"
    assert order not in str(query("SELECT * FROM ledger_tag WHERE task = %(id)s", {"id": task.id}))


@ON_BOTH
def test_a_secret_reaches_the_tool_and_no_reader(crew, order, paid):
    task = crew.start_agent("keeper", order=order, password="swordfish-9")
    approve(task.pending_approval())
    assert "'[secret]' was refused" in task.reaches("failed").outcome["message"]
    retry = Run(actions.retry(COMMAND_LINE, task.id))
    approve(retry.pending_approval())
    retry.reaches("failed")
    assert paid() == ["swordfish-9"] * 2
    for run in (task, retry):
        parts = [part for event in run.events() for part in event.facts.parts.values()]
        assert not any(b"swordfish" in timeline.part(COMMAND_LINE, run.row, p) for p in parts)
