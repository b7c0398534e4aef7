"""Runs a batch of programs on a throwaway ledger, and plays the people round them.

Each program runs twice. In the replayed run the worker lets go after each thing that it records,
and the task may be paused or lose its worker. The clock moves only when nothing else can.
"""

import contextlib
import itertools
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from approvals.requests import votes
from benchmarks.programs import engine, library, runner, shapes
from benchmarks.programs.checks import ASKED, DIED, PAUSED, Observed
from benchmarks.programs.generator import Case
from benchmarks.programs.target import Target
from benchmarks.programs.waves import HUNG, Waves
from console.testing import people, storage
from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Refusal
from ledger.models import Approval, Intent, Task
from ledger.store import clock, reading
from ledger.store.database import query
from workers import actions
from workers.attention.items import KINDS, Board

HOUR = timedelta(seconds=library.HOUR)
SOON = timedelta(minutes=5)
"""A wait shorter than this is a backoff or a slow step's deadline, and no sleep of a program's."""
MOST_CLAIMS = 400
"""A task that is claimed more often than this is going round in circles."""

_LIVE = """SELECT id, coalesce(lineage->>0, id::text), status, blocked, ready_at IS NOT NULL, epoch,
                  ARRAY(SELECT wait->>'signal' FROM jsonb_array_elements(waits) wait
                         WHERE wait->>'kind' = 'signal')
             FROM ledger_task WHERE ended IS NULL"""


@dataclass(frozen=True)
class _Live:
    """A task that has not ended."""

    id: UUID
    root: str
    status: str
    blocked: str | None
    will_run: bool
    """It is queued, or waits for a timer."""
    claims: int
    signals: list[str]


@dataclass
class _Run:
    name: str
    case: Case
    replayed: bool
    tasks: dict[str, UUID] = field(default_factory=dict)
    may_proceed: set[str] = field(default_factory=set)
    acts_done: int = 0
    refusal: str | None = None
    remarks: list[str] = field(default_factory=list)
    paused: list[UUID] = field(default_factory=list)
    entries_at_pause: int | None = None
    acted_while_paused: bool = False


def run(cases: Sequence[Case], patience: int, on: str) -> list[tuple[Observed, Observed]]:
    """What each case's unbroken run did, and what its replayed run did. It empties the ledger."""
    storage.reset(on, engine.publish if on == "worker" else lambda: None)
    token = runner.publish() if on == "runner" else ""
    with tempfile.TemporaryDirectory() as folder:
        books = Path(folder, "books.jsonl")
        with (
            contextlib.closing(Target(books)) as target,
            contextlib.closing(Waves(books, patience, token)) as waves,
        ):
            observed = _Driver(cases, target, waves).play()
    return list(zip(observed[::2], observed[1::2], strict=True))


class _Driver:
    def __init__(self, cases: Sequence[Case], target: Target, waves: Waves) -> None:
        self._target, self._waves = target, waves
        self._approver = actor_for(accounts.add(COMMAND_LINE, "approver", ["approver"]))
        self._ignored: set[UUID] = set()
        self._runs: dict[str, _Run] = {}
        for case in cases:
            for replayed in (False, True):
                name = f"{case.number}{'r' if replayed else 'u'}"
                self._runs[name] = _Run(name, case, replayed)
                down, die_at = sorted(case.program.down), case.die_at if replayed else None
                target.write("account", name, case.source, down, replayed, die_at)

    def play(self) -> list[Observed]:
        wave = 0
        while True:
            engine.watch()
            live = self._live()
            busy = self._decide_requests() | self._give_verdicts()
            for name, run in self._runs.items():
                if self._attend(run, live[name], wave) or (
                    name not in busy and self._act(run, live[name])
                ):
                    busy.add(name)
            [(soonest,)] = query("SELECT min(ready_at) FROM ledger_task")
            if soonest and soonest < clock.now() + SOON:
                storage.skip_to(soonest)
                self._wave()
                wave += 1
            elif soonest and not busy:
                # A whole hour, so that the timers of every program that are due then fire together.
                storage.skip_to(clock.now() + HOUR)
            elif not busy:
                return self._observe()

    def _run_of(self, root: object) -> _Run:
        return self._runs[self._target.by_task[str(root)].run]

    def _run_with(self, task: UUID) -> _Run:
        lineage = Task.objects.values_list("lineage", flat=True).get(id=task)
        return self._run_of(lineage[0] if lineage else task)

    def _live(self) -> dict[str, list[_Live]]:
        live = defaultdict(list)
        for task in itertools.starmap(_Live, query(_LIVE)):
            live[self._run_of(task.root).name].append(task)
        return live

    def _wave(self) -> None:
        status = self._waves.run()
        self._target.catch_up()
        for task in Task.objects.exclude(worker=None) if status else ():
            engine.record_death(task.id, task.worker)
            if status == HUNG:
                self._give_up(task.id, "It kept its worker, and did not end or wait.")
            else:
                self._run_with(task.id).remarks.append(DIED)

    def _give_up(self, task: UUID, why: str) -> None:
        self._run_with(task).remarks.append(f"A task was killed. {why}")
        actions.kill(COMMAND_LINE, task, why)

    # What people do at once

    def _decide_requests(self) -> set[str]:
        """Returns the runs that it touched."""
        touched = set()
        for request in Approval.objects.filter(status="pending").exclude(id__in=self._ignored):
            run = self._run_with(request.task)
            name = codec.decode(reading.part(request.task, request.arguments))["name"]
            if name in run.case.program.ignored:
                self._ignored.add(request.id)
                continue
            if name in run.case.program.rejected:
                votes.reject(self._approver, request.id, request.digest, people.REASON)
            else:
                votes.approve(self._approver, request.id, request.digest)
            touched.add(run.name)
        return touched

    def _give_verdicts(self) -> set[str]:
        """Look up each call in doubt in the books, and tell the truth about it."""
        touched = set()
        for intent in Intent.objects.filter(status="in_doubt", next="person"):
            run = self._run_with(intent.task)
            entries = self._target.accounts[run.name].entries
            if found := [entry for entry in entries if entry.key == str(intent.id)]:
                people.resolve(intent.id, "happened", found[0].receipt)
            else:
                try:
                    people.resolve(intent.id, "retry", None)
                except Refusal:  # Nothing is waiting for the call any more.
                    people.resolve(intent.id, "fail", None)
            touched.add(run.name)
        return touched

    def _attend(self, run: _Run, live: list[_Live], wave: int) -> bool:
        """Send the signals that are waited for, pause, and resume. Says if it did anything."""
        entries = len(self._target.accounts[run.name].entries)
        if run.paused:
            run.acted_while_paused = entries != run.entries_at_pause
            while run.paused:
                actions.resume(COMMAND_LINE, run.paused.pop())
            return True
        if run.replayed and wave == run.case.pause_in_wave and run.entries_at_pause is None:
            run.entries_at_pause = entries
            run.paused = [task.id for task in live if task.status != "blocked"]
            for id in run.paused:
                actions.pause(COMMAND_LINE, id)
                run.remarks.append(PAUSED)
            return True
        deciding = {str(run.tasks[label]) for label in run.may_proceed}
        touched = False
        for task in live:
            if task.claims > MOST_CLAIMS:
                self._give_up(task.id, f"It was claimed over {MOST_CLAIMS} times.")
                return True
            if task.blocked == "would_repeat":
                # It asks whether two calls with different arguments are both meant. Here they are.
                actions.resume(COMMAND_LINE, task.id)
                run.remarks.append(ASKED)
                touched = True
            for name in task.signals if task.status == "waiting" else ():
                # A task that has lost an early signal must be seen to wait for ever.
                withheld = name == "never" or name in run.case.program.early_signals
                if not withheld and (name != shapes.DECISION or task.root in deciding):
                    actions.signal(COMMAND_LINE, task.id, name)
                    touched = True
        return touched

    # What the operator does once a run has come to rest

    def _act(self, run: _Run, live: list[_Live]) -> bool:
        if run.refusal or run.acts_done == len(run.case.acts) or any(t.will_run for t in live):
            return False
        act = run.case.acts[run.acts_done]
        self._target.write("mended", run.name, *act.mends)
        try:
            self._perform(run, act)
            run.acts_done += 1
        except Refusal as refusal:
            run.refusal = f"{act}: {refusal}"
        return True

    def _perform(self, run: _Run, act: shapes.Act) -> None:
        label, program = act.tasks[0], run.case.program
        match act.verb:
            case "start":
                agent = library.agent_name(program.is_async, program.compensates)
                input = {"function": program.stages[0].name, "seen": []}
                self._adopt(run, label, actions.start(COMMAND_LINE, agent, input)[0])
            case "retry":
                run.tasks[label] = self._retry(run, run.tasks[label])
            case "retry_child":
                self._retry_children(run, label, act.tasks[1:])
            case "fork":
                last = Task.objects.get(id=run.tasks[label]).seq
                seq = 2 + round(act.point * (last - 2))
                self._adopt(run, act.tasks[1], actions.fork(COMMAND_LINE, run.tasks[label], seq))
                if label in run.may_proceed:
                    run.may_proceed.add(act.tasks[1])
            case "cancel":
                actions.cancel(COMMAND_LINE, run.tasks[label])
            case "proceed":
                run.may_proceed.update(act.tasks)

    def _adopt(self, run: _Run, label: str, task: UUID) -> None:
        run.tasks[label] = task
        self._target.write("task", run.name, str(task))
        # A fork that inherits the reading of a signal would leave a second one unread.
        inherited = [
            codec.plain(reading.part(task, event.facts.parts["arguments"]))["name"]
            for event in reading.events_of(task, ["call.inherited"])
            if event.facts.name == "wait_for_signal"
        ]
        for name in run.case.program.early_signals:
            if name not in inherited:
                actions.signal(COMMAND_LINE, task, name)

    def _retry(self, run: _Run, task: UUID) -> UUID:
        """The task to follow. The first release has no `retry`, and forks from the failure."""
        following = getattr(actions, "retry", actions.fork)(COMMAND_LINE, task)
        self._target.write("task", run.name, str(following))
        return following

    def _retry_children(self, run: _Run, label: str, functions: tuple[str, ...]) -> None:
        for child in Task.objects.filter(source=run.tasks[label], ended="failed"):
            if codec.decode(reading.part(child.id, child.input))["function"] in functions:
                self._retry(run, child.id)

    # The end

    def _observe(self) -> list[Observed]:
        items, board = defaultdict(set), Board(COMMAND_LINE, library.AGENTS)
        for section in ("mine", "others"):
            for item in board.oldest(section, KINDS, 1_000_000):
                if item.task:
                    run = self._run_with(item.task)
                    labels = {id: label for label, id in run.tasks.items()}
                    items[run.name].add((labels.get(item.task, "a child"), item.kind))
        rows, claims = Task.objects.in_bulk(), Counter[str]()
        for task in rows.values():
            claims[self._run_of(task.lineage[0] if task.lineage else task.id).name] += task.epoch
        return [
            Observed(
                entries=tuple(self._target.accounts[name].entries),
                endings={label: _ending(rows[id]) for label, id in run.tasks.items()},
                attention=frozenset(items[name]),
                acts_done=run.acts_done,
                refusal=run.refusal,
                acted_while_paused=run.acted_while_paused,
                remarks=(
                    *run.remarks,
                    *filter(None, (_why(rows[id]) for id in run.tasks.values())),
                ),
                claims=claims[name],
            )
            for name, run in self._runs.items()
        ]


def _outcome(task: Task) -> Any:
    return codec.decode(reading.part(task.id, task.outcome))


def _ending(task: Task) -> tuple[str, list[str] | None]:
    return task.status, sorted(_outcome(task)) if task.status == "completed" else None


def _why(task: Task) -> str | None:
    if task.status == "failed":
        return "A task failed with {type}: {message}".format(**_outcome(task))
    if task.blocked and task.outcome:
        return "A task is blocked. " + _outcome(task).partition("\n")[0]
    return task.blocked and f"A task is blocked: {task.blocked}."
