"""The emergency stop."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import Field

from approvals.policy import controls, managing
from approvals.stops import emergency
from console.http.api import payloads
from console.http.api.inputs import Body, Reason, Words
from console.http.api.lists import Page
from console.http.api.outputs import Output
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.errors import Conflict


class Stop(Output):
    """With no agent and no tool, it stops everything."""

    id: UUID
    agent: str | None
    tool: str | None
    rule: str | None
    """The rule that tripped it, if no person engaged it."""
    actor: str
    actor_name: str
    at: datetime
    reason: Any
    omitted: payloads.Omitted


class NewStop(Body):
    agent: str | None = Field(None, min_length=1, max_length=100)
    """Leave it out for every agent."""
    tool: str | None = Field(None, min_length=1, max_length=100)
    """Leave it out for every tool."""
    reason: Words = Field(min_length=1)


def list_stops(actor: Actor) -> Page[Stop]:
    """List the stops in force, oldest first, on one page"""
    return Page[Stop](results=_present(actor, emergency.visible(actor)), next=None)


def engage_stop(actor: Actor, body: NewStop) -> Stop:
    """Engage an emergency stop

    No attempt that it covers starts until it is lifted. A repeat answers with the first stop.
    """
    id = emergency.engage(actor, body.reason, body.agent, body.tool)
    for stop in list_stops(actor).results:
        if stop.id == id:
            return stop
    raise Conflict("not_in_force", "The stop was engaged, but someone has lifted it already.")


def lift_stop(actor: Actor, id: UUID, body: Reason) -> Stop:
    """Lift an emergency stop

    The answer is the stop as it was.
    """
    return _present(actor, [emergency.lift(actor, id, body.reason)])[0]


def _present(actor: Actor, found: Sequence[controls.Stop]) -> list[Stop]:
    names = accounts.names(stop.by for stop in found)
    results = []
    for stop in found:
        values, omitted = payloads.plain({"reason": managing.stop_reason(actor, stop)})
        given = {"actor": stop.by, "actor_name": names[stop.by], "reason": values.get("reason")}
        results.append(Stop.model_validate(vars(stop) | given | {"omitted": omitted}))
    return results
