"""Finds the earlier rounds of a request: those that an approver sent back for changes.

An agent does not say which call answers which comment, so it is inferred. An earlier round is for
the same tool in the same task, and was sent back before the next call was made, with no other
decision between. If the call's own branch has decided requests, only those are considered.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Subquery

from ledger.models import Approval, Intent

MOST = 20


def earlier(requests: Sequence[Approval]) -> dict[UUID, list[Approval]]:
    """For each request, up to `MOST` earlier rounds, oldest first. It takes at most two queries."""
    tasks, tools = {r.task for r in requests}, {r.tool for r in requests}
    related = Approval.objects.filter(task__in=tasks, tool__in=tools)
    returned = set(related.filter(status="returned").values_list("task", flat=True))
    call = Intent.objects.filter(id=OuterRef("intent"))
    rows = related.filter(task__in=returned).annotate(
        address=Subquery(call.values("address")), called_at=Subquery(call.values("created_at"))
    )
    known = {row.id: row for row in rows.order_by("seq")}
    return {r.id: _before(r.id, known) if r.id in known else [] for r in requests}


def _before(id: UUID, known: dict[UUID, Any]) -> list[Approval]:
    found: list[Approval] = []
    request = known[id]
    while len(found) < MOST:
        decided = [
            row
            for row in known.values()
            if (row.task, row.tool) == (request.task, request.tool)
            and row.status not in ("pending", "void")
            and row.seq < request.seq
            and row.status_at <= request.called_at
        ]
        own = [row for row in decided if _branch(row.address) == _branch(request.address)]
        candidates = own or decided
        if not candidates or candidates[-1].status != "returned":
            break
        request = candidates[-1]
        found.insert(0, request)
    return found


def _branch(address: str) -> str:
    return address.partition("/")[2].rpartition("/")[0]


def following(request: Approval) -> Intent | None:
    """The call with which the agent answered a request that was sent back, if it has made one."""
    calls = Intent.objects.filter(task=request.task, tool=request.tool)
    address = calls.get(id=request.intent).address
    later = calls.filter(seq__gt=request.seq, created_at__gte=request.status_at).order_by("seq")
    found = list(later[:MOST])
    own = [call for call in found if _branch(call.address) == _branch(address)]
    return next(iter(own or found), None)
