"""Emergency stops. A call that a stop covers is not sent. All other work continues.

Stops are independent. Several may cover one call, which then waits until the last is lifted.
"""

from datetime import timedelta
from uuid import UUID, uuid4

from approvals.policy import controls, wording
from approvals.policy.controls import Controls, Stop
from approvals.policy.parsing import did_you_mean
from approvals.policy.rules import Rule, any_matches
from approvals.stops import integrity
from ledger.access.actors import EVERY_AGENT, Actor, May
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models import Definition
from ledger.store import clock, reading
from ledger.store.draft import TaskDraft, text
from ledger.store.queries.controls import count_doubted_calls


def visible(actor: Actor) -> list[Stop]:
    """The stops in force that touch an agent which this actor may see."""
    stops = controls.current().stops.values()
    sees_any = bool(actor.agents(May.SEE))
    return [s for s in stops if (actor.may(May.SEE, s.agent) if s.agent else sees_any)]


def overlapping(actor: Actor, stop: Stop) -> list[Stop]:
    """The other stops in force that hold any of the calls that this one covers."""
    return [other for other in visible(actor) if other.id != stop.id and other.overlaps(stop)]


def engage(actor: Actor, reason: str, agent: str | None = None, tool: str | None = None) -> UUID:
    """Stop one agent, one tool, one agent's use of one tool, or everything.

    It is safe to repeat: the same actor with the same names and reason gets their first stop.
    """
    actor.require(May.STOP, agent or EVERY_AGENT)
    if not reason.strip():
        raise Invalid("reason_required", "Say why, so that whoever lifts the stop can tell when.")
    _check_name(actor, "agent", agent)
    _check_name(actor, "tool", tool)
    with controls.changing() as now:
        for stop in now.stops.values():
            if (stop.by, stop.agent, stop.tool) == (actor.id, agent, tool) and not stop.diverged:
                given = reading.values([(SYSTEM, stop.reason)]).get(stop.reason)
                if given == text(reason.strip()):
                    return stop.id
        engaged = f.StopEngaged(stop=uuid4(), agent=agent, tool=tool)
        controls.record(actor.id, engaged, reason=text(reason.strip()))
    return engaged.stop


def lift(actor: Actor, stop: UUID, reason: str = "") -> controls.Stop:
    with controls.changing():
        found = next((known for known in visible(actor) if known.id == stop), None)
        if found is None:
            if actor.agents(May.STOP):
                message = "That stop is not in force. It may just have been lifted."
                raise Conflict("not_in_force", message)
            raise not_found("stop", stop)
        actor.require(May.STOP, found.agent or EVERY_AGENT)
        if found.diverged:
            message = "This stop ends with its integrity alarm, under Audit, Integrity and exports."
            raise Conflict("log_diverged", message)
        controls.record(actor.id, f.StopLifted(stop=stop), reason=text(reason.strip()))
    return found


def _check_name(actor: Actor, kind: str, name: str | None) -> None:
    """Refuse an unknown name. A stop on it would stop nothing, and yet seem to have worked."""
    known = set(Definition.objects.filter(kind=kind).values_list("name", flat=True))
    if name is not None and name not in known:
        hint = did_you_mean(name, known if actor.may(May.SEE) else ())
        message = f"There is no {kind} {name[:100]!r}{hint} Nothing stopped."
        raise Invalid(f"unknown_{kind}", message)


def blocking_stop(draft: TaskDraft, tool: str) -> UUID | None:
    """The stop that keeps this task from starting an attempt with this tool, if one does."""
    integrity.check(draft.actor)
    now = controls.for_decision(draft)
    if trip_if_due(draft.actor, now, tool):
        now = controls.current()
    stop = now.stop_for(draft.state.task.agent, tool)
    return stop.id if stop else None


def trip_if_due(actor: str, known: Controls, tool: str) -> bool:
    """Stop the tool if a rule says that too many of its calls have been in doubt."""
    if not _tripped_rule(known, tool):
        return False
    with controls.changing() as now:
        if not (rule := _tripped_rule(now, tool)):
            return False
        assert rule.trip
        calls = "1 call" if rule.trip.in_doubt == 1 else f"{rule.trip.in_doubt} calls"
        reason = (
            f"Rule {wording.name(rule.name)}: {calls} of {tool} ended in doubt within "
            f"{wording.duration(rule.trip.window)}."
        )
        engaged = f.StopEngaged(stop=uuid4(), agent=None, tool=tool, rule=rule.name)
        controls.record(actor, engaged, reason=text(reason))
    return True


def trip_all_due(actor: str) -> None:
    now = controls.current()
    if any(rule.trip and not rule.observe for rule in now.policy.rule):
        for tool in set(Definition.objects.filter(kind="tool").values_list("name", flat=True)):
            trip_if_due(actor, now, tool)


def is_tripped(now: Controls, rule: Rule, tool: str) -> bool:
    """Whether as many calls of the tool have been in doubt as this rule stops it for."""
    if not (rule.trip and any_matches(rule.tool, tool)):
        return False
    since = clock.now() - timedelta(seconds=rule.trip.window)
    # Whoever lifted the last tripped stop had seen the doubts before it, so those do not count.
    since = max(since, now.lifted_at.get(tool, since))
    return count_doubted_calls(tool, since) >= rule.trip.in_doubt


def _tripped_rule(now: Controls, tool: str) -> Rule | None:
    # A person's stop does not stand in for a rule's, since they may lift it for their own reason.
    if any(stop.rule and stop.tool == tool for stop in now.stops.values()):
        return None
    enforced = (rule for rule in now.policy.rule if not rule.observe)
    return next((rule for rule in enforced if is_tripped(now, rule, tool)), None)
