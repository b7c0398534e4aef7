"""The register: the effects of a period, and the calls behind each figure."""

from datetime import date, datetime
from typing import Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import pagination
from console.http.api.inputs import Parameters
from console.http.api.outputs import Output
from console.http.api.viewsets import ApiViewSet
from ledger.access import accounts
from workers.register import entries, reports


class RegisterQuery(Parameters):
    since: str | None = None
    """The first day, in UTC. The default is the first of `until`'s month."""
    until: str | None = None
    """The last day, in UTC. The default is today."""
    agent: str | None = None


class RegisterCallQuery(RegisterQuery, pagination.LimitQuery):
    figure: reports.Figure = "calls"
    """A key of a line's `counts` or of `exceptions`, a way of voting, or `signed_with`."""
    tool: str | None = None
    voter: str | None = None
    """An actor's id. It goes with `approved_by` and `refused_by`."""
    requested: reports.Requested | None = None
    """`within` for a figure of `lines`, and `earlier` for one of `earlier`."""
    passkey: int | None = None
    """The `seq` of an unvouched passkey. It goes with `signed_with`."""
    cursor: UUID | None = None
    """Where to go on from. Follow `next`, which has it."""


class RegisterSum(Output):
    outcome: Literal["succeeded", "reversed"]
    field: str
    """The argument's dotted path."""
    currency: str | None
    total: str
    """An exact decimal number."""
    calls: int


class RegisterGap(Output):
    outcome: Literal["succeeded", "reversed"]
    why: Literal["erased", "secret", "unreadable", "withheld"]
    calls: int


class RegisterLine(Output):
    agent: str
    tool: str
    counts: dict[str, int]
    """`calls`, `succeeded`, `reversed`, `not_done`, `unfinished` and `gated`."""
    sums: list[RegisterSum]
    left_out: list[RegisterGap]
    """The calls whose amounts, if they had any, are not in `sums`."""


class RegisterVoter(Output):
    actor: str
    name: str
    approved: int
    refused: int
    """The calls that they rejected or sent back."""


class UnvouchedPasskey(Output):
    at: datetime
    seq: int
    """The event of the system chain that enrolled it."""
    account: UUID
    calls: int
    """The calls with a vote in the period that was signed by it, or by a key that rests on it."""
    detail: str


class DroppedSigning(Output):
    at: datetime
    seq: int
    """The event of the system chain that applied the policy."""
    version: int
    rule: str
    """The rule of the version before, some of whose calls no longer need signed votes."""
    detail: str


class Register(Output):
    since: date
    until: date
    lines: list[RegisterLine]
    """The calls that were requested in the period, as they stood at its end."""
    earlier: list[RegisterLine]
    """The calls that were requested before it, and changed in it."""
    voters: list[RegisterVoter]
    exceptions: dict[str, int]
    unmatched: int | None
    """Unexplained differences from statements, which `/differences` lists. Null if withheld."""
    unvouched: list[UnvouchedPasskey]
    """Passkeys that no other vouched for, if they were enrolled in the period or its votes rest on
    them. An auditor of some agents gets only the latter."""
    signing_dropped: list[DroppedSigning]
    events_behind: int
    """Unless this is 0, the figures may lack the newest events."""
    damaged: bool
    """An event or a row of the register cannot be read, so the figures are incomplete."""


class RegisterCall(Output):
    id: UUID
    """The intent's."""
    task: UUID
    agent: str
    tool: str
    requested_at: datetime
    state: entries.Status
    """At the period's end. `returned` means that it was sent back for changes."""


class RegisterCalls(Output):
    results: list[RegisterCall]
    next: str | None
    """The absolute URL of the next page, or null on the last."""
    count: int
    """How many there are on all pages."""
    events_behind: int


class RegisterViewSet(ApiViewSet):
    pagination_class = None

    @extend_schema("get_register", responses=Register)
    def list(self, request: Request, query: RegisterQuery) -> Response:
        """Get the counts, sums and exceptions of a period

        A call belongs to the period in which it was requested, and counts as it stood at its end.
        """
        period = reports.Period.of(query.since, query.until)
        report = reports.report(self.actor, period, query.agent)
        names = accounts.names(report.voters)
        voters = [
            RegisterVoter(
                actor=id, name=names[id], approved=n["approved_by"], refused=n["refused_by"]
            )
            for id, n in report.voters.items()
        ]
        register = Register.of(
            report,
            since=period.first,
            until=period.last,
            lines=[_line(line) for line in report.lines],
            earlier=[_line(line) for line in report.earlier],
            voters=voters,
            unvouched=[UnvouchedPasskey.of(key) for key in report.unvouched],
            signing_dropped=[DroppedSigning.of(rule) for rule in report.signing_dropped],
            damaged=report.is_damaged,
        )
        return Response(register)

    @extend_schema("list_register_calls", responses=RegisterCalls)
    @action(detail=False)
    def calls(self, request: Request, query: RegisterCallQuery) -> Response:
        """List the calls behind one figure of the register, oldest first"""
        period, behind = reports.Period.of(query.since, query.until), reports.events_behind()
        wanted = reports.Selection(
            query.figure, query.agent, query.tool, query.voter, query.requested, query.passkey
        )
        found, count, last = reports.calls(self.actor, period, wanted, query.cursor, query.limit)
        results = [RegisterCall.of(entry, state=entry.status_before(period.end)) for entry in found]
        # The days are spelt out, so that a list which is read across midnight keeps its period.
        days = {"since": period.first, "until": period.last}
        link = pagination.link(request, cursor=last, **days) if last else None
        return Response(
            RegisterCalls(results=results, next=link, count=count, events_behind=behind)
        )


def _line(line: reports.ToolLine) -> RegisterLine:
    sums = [RegisterSum.of(s, currency=s.currency or None, total=f"{s.total:f}") for s in line.sums]
    return RegisterLine.of(line, sums=sums, left_out=[RegisterGap.of(gap) for gap in line.left_out])
