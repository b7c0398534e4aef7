"""Gives a runner's child its next job, and records the endings that only a hosted agent has."""

import contextlib
from dataclasses import dataclass, replace
from uuid import UUID

from counterfoil import Suspended
from counterfoil import protocol as p
from counterfoil.protocol import messages as m
from counterfoil.protocol import runners as r
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.models import Definition
from ledger.store import clock, tables
from ledger.store.database import Unreachable
from ledger.store.queries.leases import next_readback
from workers.bad_rows import BadRows
from workers.engine.running import leases, task_runner
from workers.remote import decoding, readbacks, runner_identity, runners, status
from workers.remote.caller import Caller, RemoteLease, RemoteSession, open_task, worker_name
from workers.tracing.context import traceparent_of

MOST_TRIES = 10
"""How many jobs one request may find that others got to first. The next poll finds the rest."""

set_aside = BadRows()


@dataclass(frozen=True)
class _AgentCode:
    version: str
    state_version: int
    fingerprint: str | None


def take(actor: Actor, body: r.TakeRequest) -> r.Taken:
    """A holder that already has a job gets that one again, since its reply may have been lost."""
    runners.require_service(actor)
    worker = worker_name(actor, body.holder, _runner_of(body).id)
    if job := runners.task_of(worker):
        return _task(Caller(actor, job.task, body))
    if (job := runners.readback_of(worker)) and job.readback:
        return _readback(Caller(actor, job.task, body), job.readback)

    allowed = set(runner_identity.served(actor, (agent.name for agent in body.agents)))
    agents = _published([agent for agent in body.agents if agent.name in allowed])
    claimer = leases.Claimer(worker, agents)
    for _ in range(MOST_TRIES):
        chosen: list[UUID] = []
        try:
            if due := next_readback(agents, set_aside.tasks(), clock.now()):
                chosen.append(due[0])
                taken = _readback(Caller(actor, due[0], body), due[1])
            elif claimed := claimer.claim(set_aside.tasks(), chosen.append):
                taken = _task(Caller(actor, claimed.id, body))
            else:
                break
        except Unreachable:
            raise
        except Exception:
            if not chosen:
                raise
            set_aside.postpone(chosen[-1])
            continue
        if taken.task or taken.readback:
            return taken
    return r.Taken(unpublished=sorted(allowed - agents.keys()))


def _runner_of(body: m.HolderRequest) -> m.RunnerState:
    if body.runner is None:
        raise Invalid("invalid_field", "Only a runner may send this. Give the field 'runner'.")
    return body.runner


def _published(agents: list[r.ServedAgent]) -> dict[str, _AgentCode]:
    """A claim records the agent's version, so that must be one which was published."""
    rows = Definition.objects.filter(kind="agent", version__in=[each.version for each in agents])
    published = set(rows.values_list("name", "version"))
    return {
        agent.name: _AgentCode(agent.version, agent.state_version, agent.code)
        for agent in agents
        if (agent.name, agent.version) in published
    }


def _readback(caller: Caller, id: UUID) -> r.Taken:
    caller.authorize()
    intent = tables.load(caller.task, id).intents[id]
    if (instruction := readbacks.begin(caller, intent)) is None:
        return r.Taken()
    attempt = intent.attempts[instruction.attempt - 1]
    timeout = (attempt.deadline - attempt.started_at).total_seconds()
    readback = r.TakenReadback(task=caller.task, timeout=timeout, instruction=instruction)
    return r.Taken(readback=readback, traceparent=traceparent_of(caller.task))


def _task(caller: Caller) -> r.Taken:
    with (
        contextlib.suppress(Suspended),
        open_task(caller, reload=True) as lease,
        lease.in_control(),
    ):
        lease.continuation = None  # The child is about to learn it.
        lease.check()
        return _ready_to_run(caller, lease)
    return r.Taken()


def _ready_to_run(caller: Caller, lease: RemoteLease) -> r.Taken:
    history = lease.history
    state, saved = history.current(), history.saved()
    task = r.TakenTask(
        standing=status.of(caller, state),
        agent=state.task.agent,
        recorded=history.replay.required(),
        state=caller.encode(saved.state),
        state_version=saved.version,
        continuation=saved.continuation,
    )
    return r.Taken(task=task, traceparent=traceparent_of(caller.task))


def save_state(actor: Actor, task: UUID, body: r.ContinueRequest) -> r.Taken:
    """Record a `cf.Continue`, and return the next continuation unless the lease has ended."""
    runner, caller = _runner_of(body), Caller(actor, task, body)
    state = decoding.named_values("state", body.state, body.encoding)
    following = runner.continuation + 1
    ending = p.Continued(p.SavedState(state, body.state_version, following))
    # The lease is valid only in the request's own continuation. So this block is suspended as soon
    # as the state is saved, or at once if an earlier copy of the request has saved it.
    with contextlib.suppress(Suspended), open_task(caller) as lease:
        lease.check()
        task_runner.finish(lease, RemoteSession(lease), ending, frozenset(body.secret))

    moved_on = {"runner": runner.model_copy(update={"continuation": following}), "unvisited": None}
    caller = replace(caller, body=body.model_copy(update=moved_on))
    with contextlib.suppress(Suspended), open_task(caller) as lease, lease.in_control():
        session = RemoteSession(lease)
        lease.write(lambda draft: session.check_may_go_on(draft.state.task, new_call=True))
        return _ready_to_run(caller, lease)
    return r.Taken()


def block(actor: Actor, task: UUID, body: r.BlockRequest) -> m.RemoteStatus:
    """Block the task, because its code cannot rebuild a recorded value."""
    _runner_of(body)
    caller = Caller(actor, task, body)
    with contextlib.suppress(Suspended), open_task(caller) as lease:
        lease.check()
        RemoteSession(lease).cannot_read(body.address, body.why)
    return status.of(caller)
