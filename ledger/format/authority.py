"""Checks that a vote, a verdict or an erasure was allowed, using only the system chain's events.

At run time, roles, legal holds and retention periods are enforced from tables. This check notices
if those tables were edited, or if someone who has the keys bypassed them. It also checks each
signed vote against the passkeys that those events enrolled.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from ledger.format import facts as f
from ledger.format import passkeys, roles
from ledger.format.events import Damaged, Event
from ledger.format.state import TaskState

TYPES = (*f.types_with("roles", "retention"), *passkeys.TYPES)

LEEWAY = timedelta(minutes=1)
"""A request that began just before a role was revoked or a hold was placed may commit after it."""

_NEVER = datetime(9000, 1, 1, tzinfo=UTC)


class Authority:
    """`events` must include all the system chain's events of `TYPES`, in order.

    An extract may lack some of them, so unless it is `complete`, only signatures are checked.
    """

    def __init__(self, events: Sequence[Event], *, complete: bool = True) -> None:
        self._complete, self._passkeys = complete, passkeys.enrolled_by(events)
        self._roles: dict[str, list[roles.Tenure[roles.Holding]]] = defaultdict(list)
        self._groups: dict[str, list[roles.Tenure[roles.Membership]]] = defaultdict(list)
        for role in roles.tenures(events, roles.Access.holdings):
            self._roles[f"user:{role.held.account}"].append(role)
        for membership in roles.tenures(events, roles.Access.memberships):
            self._groups[f"user:{membership.held.account}"].append(membership)
        self._requests: set[UUID] = set()
        self._periods: dict[str, list[tuple[datetime, int | None]]] = defaultdict(list)
        self._holds: list[tuple[datetime, f.HoldPlaced]] = []
        self._released: dict[UUID, datetime] = {}
        for event in events:
            match facts := event.facts:
                case f.ErasureRequested():
                    self._requests.add(facts.request)
                case f.RetentionSet():
                    self._periods[facts.agent].append((event.header.at, facts.days))
                case f.HoldPlaced():
                    self._holds.append((event.header.at, facts))
                case f.HoldReleased():
                    self._released[facts.hold] = event.header.at

    def require(self, task: TaskState, event: Event) -> None:
        """Raise `Damaged` unless this event, which has the trait "privileged", was allowed."""
        facts, actor, at = event.facts, event.header.actor, event.header.at
        if isinstance(facts, f.VoteCast) and facts.signature:
            log, action = event.header.log, event.header.action or ""
            signed = passkeys.vote_challenge(
                log, task.id, facts.approval, action, facts.stage, actor, facts.kind
            )
            if fault := passkeys.vote_fault(self._passkeys, actor, at, facts.signature, signed):
                raise Damaged(task.id, event.header.seq, "unauthorised", fault)
        if not self._complete:
            return
        if isinstance(facts, f.PartsErased):
            fault = self._hold_on(task, at) or self._no_basis(task, facts, at)
        elif isinstance(facts, f.VoteCast):
            fault = self._no_role(actor, task, at, "approver") or self._no_group(actor, facts, at)
        elif actor == "command":
            return
        else:
            fault = self._no_role(actor, task, at, "operator", "admin")
        if fault:
            raise Damaged(task.id, event.header.seq, "unauthorised", fault)

    def _no_role(self, actor: str, task: TaskState, at: datetime, *wanted: str) -> str:
        held = (t.held for t in self._roles.get(actor, ()) if t.overlaps(at - LEEWAY, at + LEEWAY))
        if any(h.role in wanted and h.agent in (None, task.agent) for h in held):
            return ""
        return f"no event gives {actor} the {' or '.join(wanted)} role at that time"

    def _no_group(self, actor: str, vote: f.VoteCast, at: datetime) -> str:
        joined = (t for t in self._groups.get(actor, ()) if t.held.group == vote.group)
        if vote.group is None or any(t.overlaps(at - LEEWAY, at + LEEWAY) for t in joined):
            return ""
        return f"no event puts {actor} in the group {vote.group} at that time"

    def _hold_on(self, task: TaskState, at: datetime) -> str:
        """A hold on a data subject cannot be checked, since erasure removes a task's subjects."""
        for placed, hold in self._holds:
            covers = hold.agent == task.agent or hold.task in (task.id, *task.lineage)
            if covers and placed + LEEWAY < at < self._released.get(hold.hold, _NEVER) - LEEWAY:
                return f"it was erased under legal hold {hold.hold}"
        return ""

    def _no_basis(self, task: TaskState, erasure: f.PartsErased, at: datetime) -> str:
        if erasure.why != "retention":
            return "" if erasure.request in self._requests else "no event asks for its erasure"
        periods = self._periods.get(task.agent, [])
        ends = [*(since for since, _ in periods[1:]), _NEVER]
        for (since, days), until in zip(periods, ends, strict=False):
            in_force = since - LEEWAY <= at <= until + LEEWAY
            if in_force and days and (at + LEEWAY - task.status_at).days >= days:
                return ""
        return "it was erased for retention, but no period that was then set had passed"
