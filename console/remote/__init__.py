"""The protocol for tasks that run in their owners' processes. Every request is safe to repeat."""

from uuid import UUID

from django.conf import settings

from console.http.api.routing import route
from console.remote import bodies
from console.remote.replies import Claimed, Move, Standing, told
from counterfoil import codec
from counterfoil.protocol import Returned
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.models import Task
from workers.remote import calls, claims, readbacks


def claim_remote_task(actor: Actor, body: bodies.RemoteClaim) -> Claimed:
    """Find or start a remote task, and take its lease if it is free"""
    if body.task and body.key is None:
        task = body.task
        if body.agent not in (None, actor.get(Task, task).agent):
            raise Invalid("invalid_field", f"Task {task} belongs to another agent.")
    elif body.agent and body.key is not None and not body.task:
        task = claims.find_or_start(
            actor,
            body.holder,
            body.agent,
            body.key,
            input=None if body.input is None else body.values.read_object("input", body.input),
            on_behalf_of=body.on_behalf_of,
            budget=body.budget.limits() if body.budget else None,
            code=body.code,
        )
    else:
        raise Invalid("invalid_field", "Give agent and key, or else task.")
    standing, past = claims.claim(body.caller(actor, task), when_ready=body.when_ready)
    return Claimed(
        **vars(standing),
        lease_seconds=settings.LEASE_SECONDS,
        heartbeat_seconds=settings.HEARTBEAT_SECONDS,
        recorded=past.recorded if past else None,
        key=past.key if past else None,
        input=body.values.write(past.input) if past else None,
    )


def renew_lease(actor: Actor, id: UUID, body: bodies.FromHolder) -> Standing:
    """Renew the lease"""
    return Standing.model_validate(claims.heartbeat(body.caller(actor, id)))


def release_lease(actor: Actor, id: UUID, body: bodies.LeaseRelease) -> Standing:
    """Hand the task back unfinished"""
    standing = claims.release(body.caller(actor, id), overdue=body.overdue, step=body.step)
    return Standing.model_validate(standing)


def record_call(actor: Actor, id: UUID, body: bodies.Record) -> Move:
    """Ask about a step, a model call or an operation, or record how it ended"""
    return told(calls.ask(body.caller(actor, id), body.request(), body.heard()), body.values)


def propose_intent(actor: Actor, id: UUID, body: bodies.IntentProposal) -> Move:
    """Ask whether a tool may run

    Until its outcome is reported, asking again yields the same attempt.
    """
    (caller := body.caller(actor, id)).checked()
    return told(calls.ask(caller, body.request(actor), body.heard()), body.values)


def record_outcome(actor: Actor, id: UUID, body: bodies.AttemptOutcome) -> Move:
    """Say how an attempt ended

    It needs no lease. Repeat it until it is answered.
    """
    move = calls.record_outcome(
        body.caller(actor, id), body.intent, body.attempt, body.of_attempt()
    )
    return told(move, body.values)


def wait_for_calls(actor: Actor, id: UUID, body: bodies.Waiting) -> Move:
    """Let go of the task, because nothing can go on without one of these calls"""
    return told(calls.wait(body.caller(actor, id), body.tickets), body.values)


def abandon_call(actor: Actor, id: UUID, body: bodies.Abandon) -> Move:
    """Start nothing more for a call that the code no longer wants"""
    return told(calls.abandon(body.caller(actor, id), body.address), body.values)


def exchange_readback(actor: Actor, id: UUID, body: bodies.Readback) -> Move:
    """Give a readback's answer, or ask for one that is due"""
    caller, answer = body.caller(actor, id), body.answer
    if answer is None:
        return told(readbacks.next_due(caller, body.tools), body.values)
    return told(readbacks.record(caller, answer.ticket, answer.reading(body.values)), body.values)


def undo_effect(actor: Actor, id: UUID, body: bodies.Undoing) -> Move:
    """Get the next effect to undo, in a task that is being wound up"""
    ended = (body.undone, body.failure) if body.undone else None
    return told(calls.undo(body.caller(actor, id), ended), body.values)


def finish_task(actor: Actor, id: UUID, body: bodies.Finish) -> Standing:
    """Complete the task with a result, or fail it with an error"""
    result = b"null" if body.result is None else body.values.read("result", body.result)
    not_done = codec.encode(body.not_done) if body.not_done else None
    ending = body.error.raised() if body.error else Returned(result, not_done=not_done)
    standing = calls.finish(body.caller(actor, id), ending, compensate=body.compensate)
    return Standing.model_validate(standing)


urlpatterns = [
    route("remote/claim", post=claim_remote_task),
    route("remote/<id>/heartbeat", post=renew_lease),
    route("remote/<id>/release", post=release_lease),
    route("remote/<id>/record", post=record_call),
    route("remote/<id>/intent", post=propose_intent),
    route("remote/<id>/outcome", post=record_outcome),
    route("remote/<id>/wait", post=wait_for_calls),
    route("remote/<id>/abandon", post=abandon_call),
    route("remote/<id>/readback", post=exchange_readback),
    route("remote/<id>/undo", post=undo_effect),
    route("remote/<id>/finish", post=finish_task),
]
