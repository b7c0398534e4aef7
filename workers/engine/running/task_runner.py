"""Runs a task that this worker has claimed, until it ends or must wait."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from counterfoil import Suspended
from counterfoil import protocol as p
from counterfoil.hosting import NO_COMPENSATION, Agent, Tool
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.store import reading
from ledger.store.draft import TaskDraft
from workers.engine.operations import markers
from workers.engine.replay.matching import Diverged
from workers.engine.running.session import Session
from workers.engine.running.task_lease import Release, TaskLease
from workers.engine.tasks import endings, undoing
from workers.engine.tasks.undoing import UndoQueue

Agents = Mapping[str, Agent[..., Any]]
Tools = Mapping[str, Tool[..., Any]]


def run(
    lease: TaskLease,
    agents: Agents,
    tools: Tools,
    wrap: Callable[[Session], p.Backend] = lambda s: s,
) -> None:
    """`wrap` lets a test stand between the agent's code and its session."""
    with contextlib.suppress(Suspended):
        with lease.in_control():
            lease.history.load()
            task = lease.history.current().task
            if task.unwinding:
                lease.unwinding = True
                lease.history.load(whole=True)
        agent = agents[task.agent]
        session = Session(
            lease,
            timeout=agent.timeout,
            compensate=agent.compensate_on_failure,
            # A framework's tool may first be seen when it is called.
            is_published=lambda c: c.name in tools and tools[c.name].version == c.version,
        )
        backend, effects = wrap(session), UndoQueue(lease.history)
        # Both loops end with `Suspended`. An effect that cannot be undone is flagged for a person.
        while lease.unwinding:
            name, effect = next_effect(lease, session, agent.timeout, effects)
            failure = tools[name].undo(backend, effect) if name in tools else NO_COMPENSATION
            record_undoing(lease, UUID(effect.key), failure)
        while True:
            with lease.in_control():
                lease.check()
                saved = lease.history.saved()
                lease.allow_agent(agent.timeout)
            finish(lease, session, agent.run(backend, saved), agent.secret)


def finish(lease: TaskLease, session: Session, ending: p.Ending, secret: frozenset[str]) -> None:
    """Record how the agent's function ended. Unless it continued, this ends the lease."""
    if isinstance(ending, p.IncompatibleState):
        # Invalid input fails a new task. A task that has run is blocked, since the code changed.
        ending = ending.error
        with lease.in_control():
            task = lease.history.current().task
            if task.continuation or lease.history.replay.records:
                why = f"The code cannot take the task's saved state. {ending.type}:"
                raise Diverged(f"{task.continuation}/0/0", None, f"{why} {ending.message}")
    if isinstance(ending, p.Raised):
        session.fail(ending)

    def record(draft: TaskDraft) -> None:
        if isinstance(ending, p.Continued):
            endings.abandon_what_is_open(draft)
            saved = ending.saved
            state = lease.history.pieces.pack(draft, draft.hide(saved.state, secret))
            facts = f.TaskContinued(continuation=saved.continuation, state_version=saved.version)
            draft.add(facts, state=state)
        elif draft.state.task.unwinding:
            raise Release("unwinding")
        else:
            endings.end(draft, f.TaskCompleted(), result=ending.value, not_done=ending.not_done)

    with lease.in_control():
        lease.history.replay.check_all_visited("returned without making this call.")
        lease.write(record, may_share=lambda _: True)
        if not isinstance(ending, p.Continued):
            raise Suspended
        lease.history.continued()
        lease.write(lambda draft: session.check_may_go_on(draft.state.task, new_call=True))


def next_effect(
    lease: TaskLease, session: Session, timeout: float, effects: UndoQueue
) -> tuple[str, p.Verify]:
    """The tool and the effect to undo next. If there is none, this ends the lease."""

    def choose(draft: TaskDraft) -> IntentState | None:
        session.check_may_go_on(draft.state.task, new_call=False)
        return endings.next_to_undo(draft, effects)

    with lease.in_control():
        if (intent := lease.write(choose)) is None:
            raise Suspended
        assert intent.result
        read = functools.partial(reading.part, intent.task, secrets=True)
        result = b"null" if intent.form == "described" else read(intent.result)
        arguments = read(intent.arguments)
        is_json = intent.form == "typed"
        if is_json and (typed := markers.validated_result(intent.task, intent.address)):
            result, is_json = typed, False
        lease.allow_agent(timeout)
        return intent.tool, p.Verify(arguments, result, is_json, str(intent.id))


def record_undoing(lease: TaskLease, id: UUID, failure: str | None) -> None:
    with lease.in_control():
        lease.write(lambda draft: undoing.record_ending(draft, id, failure))
