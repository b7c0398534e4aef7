"""Costs that must not grow with a task's open calls, its length, or the day's volume.

The ledger's own code makes the earlier events, and they are loaded in bulk.
"""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from statistics import median
from uuid import UUID, uuid4

import psutil
import psycopg
from django.conf import settings
from django.db import connection

from approvals.limits.rates import RateLimit
from approvals.policy import controls, managing
from approvals.policy.caps import in_force as caps_in_force
from approvals.requests import lifecycle
from approvals.requests.votes import approve
from benchmarks import verify_ledger
from benchmarks.speed import marks
from benchmarks.speed.measuring import Lines, postgres, spread
from benchmarks.speed.ours import Counterfoil
from benchmarks.speed.running import cpu_seconds, running
from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.format import facts as f
from ledger.models import Approval, Snapshot, Task
from ledger.sealing import sealer
from ledger.store.database import query
from ledger.store.draft import FirstDraft
from ledger.viewing import past
from workers import actions
from workers.engine.tasks import outlines

ROUNDS = 5
CAP = """[[rule]]
name = "{tool}"
tool = "{tool}"
cap = {{ sum = "amount", per = "customer", over = 1000000000, window = "1d" }}
then = "deny"
"""


def _claimed() -> FirstDraft:
    draft = FirstDraft(uuid4(), "command", "filler")
    draft.add(f.TaskCreated(version="v1"), input=b"{}")
    draft.actor = verify_ledger.WORKER
    draft.add(f.TaskClaimed(worker=verify_ledger.WORKER, epoch=1))
    return draft


def _processor_ms(work: Callable[[], int], others: Sequence[psutil.Process] = ()) -> float:
    """For each of the things that `work` says it did: here, in PostgreSQL and in `others`."""
    processes = [postgres(), *others]
    before = cpu_seconds(processes), time.process_time()
    count, own = work(), time.process_time() - before[1]
    return (cpu_seconds(processes) - before[0] + own) * 1000 / count


def _compared(what: str, rounds: list[list[float]], most: float) -> tuple[str, bool]:
    few, many = (spread(times, " ms", 1) for times in zip(*rounds, strict=True))
    ratios = [large / small for small, large in rounds]
    return f"{what}: {many} against {few}, {spread(ratios, 'x', 2)}", median(ratios) <= most


def votes(ours: Counterfoil) -> Lines:
    voter = actor_for(accounts.add(COMMAND_LINE, "voter", ["approver"]))

    def asking(count: int) -> FirstDraft:
        draft = _claimed()
        calls = []
        for number in range(count):
            calls.append(verify_ledger.ask(draft, number, gated=True))
            lifecycle.request(draft, draft.state.intents[calls[-1]])
        draft.add(f.TaskSuspended(waits=tuple(f.Wait(kind="intent", intent=id) for id in calls)))
        return draft

    def vote_on(requests: list[Approval]) -> int:
        for request in requests:
            approve(voter, request.id, request.digest)
        return len(requests)

    def measure(count: int) -> float:
        """Five votes in each of 16 tasks, spread from the first request to the last."""
        verify_ledger.load(drafts := [asking(count) for _ in range(16)])
        query("VACUUM ANALYZE")
        rows = Approval.objects.filter(task__in=[draft.state.task.id for draft in drafts])
        requests = list(rows.order_by("task", "seq"))[:: count // 5]
        return _processor_ms(lambda: vote_on(requests))

    measure(30)  # To warm up.
    rounds = [[measure(30), measure(300)] for _ in range(ROUNDS)]
    yield _compared("A vote with 300 requests open in its task, against 30", rounds, 1.5)


def history(ours: Counterfoil) -> Lines:
    draft = _claimed()
    while len(draft.events) < 50_000:
        verify_ledger.call(draft, len(draft.state.changed.intents))
    draft.add(f.TaskFailed(), error=b'"It ran out of orders."')
    verify_ledger.load([draft])
    sealer.seal(COMMAND_LINE.id)
    query("ANALYZE")
    task = Task.objects.get(id=draft.state.task.id)
    del draft

    def seconds(work: Callable[..., object], *arguments: object) -> float:
        began = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - began

    began = time.perf_counter()
    while outlines.advance():
        pass
    yield f"A watchdog's snapshots of 50,000 events: {time.perf_counter() - began:.1f} s", None
    saved = list(Snapshot.objects.filter(task=task.id).values_list("mark", flat=True))
    # Each is as far as can be from the snapshot before it.
    late = [50_000 - 1 - number * outlines.STRIDE for number in range(3)]
    for what, work, points in (
        ("A first state as of a late event", lambda seq: past.state_at(task, seq), late),
        ("A fork's effects, from a late event", _previewer(task.id), late),
        ("A fork's effects, from an early one, with 12,000 to list", _previewer(task.id), [8] * 3),
    ):
        took = []
        for seq in points:
            Snapshot.objects.filter(task=task.id).exclude(mark__in=saved).delete()
            took.append(seconds(work, seq))
        yield f"{what}: {spread(took, ' s', 2)}", median(took) <= 1


def _previewer(task: UUID) -> Callable[[int], object]:
    return lambda seq: actions.preview_fork(COMMAND_LINE, task, seq)


def _paid(tool: str, customer: str) -> FirstDraft:
    """A task that has called the tool 100 times."""
    draft, arguments = _claimed(), codec.encode({"customer": customer, "amount": 1})
    for number in range(100):
        created = f.IntentCreated(
            intent=uuid4(),
            address=f"0/0/{number}",
            tool=tool,
            version="v1",
            backoff=f.Backoff(attempts=3, delay=1, max_delay=60),
            ruling=f.Ruling(policy=0, effect="allow", ground="default"),
            gate=None,
        )
        draft.add(created, arguments=arguments)
        verify_ledger.attempt(draft, created.intent, None)
        done = f.IntentSucceeded(intent=created.intent, attempt=1, witness="tool", form="value")
        draft.add(done, result=b"null")
    draft.add(f.TaskCompleted(), result=b"null")
    return draft


def _load_busy(tasks: int) -> None:
    verify_ledger.load([_paid("busy", "customer") for _ in range(tasks)])


def caps(ours: Counterfoil) -> Lines:
    """Whole calls on a worker. No watchdog runs, as it would be busy with the earlier events."""
    verify_ledger.load([_paid("quiet", f"customer-{number}") for number in range(ROUNDS + 1)])
    connection.close()  # The children must not share it.
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(_load_busy, [20] * 50)
    query("VACUUM ANALYZE")

    def pay(tool: str, customer: str, calls: int = 100) -> int:
        id = ours.start("paying", tool=tool, customer=customer, calls=calls)
        task = Task.objects.filter(id=id)
        marks.until(task.filter(ended__isnull=False).exists, "the calls", 0.1)
        assert task.get().ended == "completed"
        return calls

    worker = ("console", "worker", "--app=benchmarks.speed.volume_agents", "--concurrency=1")
    with running(worker) as started:
        managing.apply(COMMAND_LINE, CAP.format(tool="quiet") + CAP.format(tool="busy"))
        began = time.perf_counter()
        pay("busy", "customer", 1)
        took = time.perf_counter() - began
        yield f"The first call under a new cap and rate counts 100,000 calls: {took:.0f} s", None
        query("VACUUM ANALYZE")
        query("CHECKPOINT")

        def measure(tool: str, customer: str) -> float:
            return _processor_ms(lambda: pay(tool, customer), started)

        rounds = [
            [measure("quiet", f"customer-{number}"), measure("busy", "customer")]
            for number in range(ROUNDS + 1)
        ]
    what = "A call under a cap and a rate, with 100,000 in its window against 100"
    yield _compared(what, rounds[1:], 1.2)  # The first round warms it up.
    with running(worker, worker):
        yield _beside_a_held_total(ours)


def _beside_a_held_total(ours: Counterfoil) -> tuple[str, bool]:
    """Keep one tool's call waiting inside its commit, and see whether the other tool's get by."""
    names = [caps_in_force(controls.current())[1].name, RateLimit.of("busy", 24 * 3600).name]
    blocked = "SELECT FROM pg_stat_activity WHERE %(pid)s = ANY(pg_blocking_pids(pid))"
    with psycopg.connect(settings.DATABASE_CONNINFO) as holder:
        holder.execute("SELECT FROM ledger_runningtotal WHERE name = ANY(%s) FOR UPDATE", [names])
        ours.start("paying", tool="busy", customer="customer", calls=1)
        marks.until(lambda: query(blocked, {"pid": holder.info.backend_pid}), "a call to wait")
        id = ours.start("paying", tool="quiet", customer="customer-0", calls=10)
        done, give_up = Task.objects.filter(id=id, ended="completed"), time.monotonic() + 20
        marks.until(lambda: done.exists() or time.monotonic() > give_up, "the other tool's calls")
        got_by = done.exists()
    said = "finished" if got_by else "had to wait too"
    return f"While one tool's capped call waited, another tool's {said}", got_by
