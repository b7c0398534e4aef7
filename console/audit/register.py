"""The register's pages: the effects of a period, and the calls behind each figure."""

from datetime import date, timedelta
from typing import get_args
from urllib.parse import urlencode

from django.http import HttpResponse
from django.urls import reverse

from console.audit import forms
from console.http.pages import actors, listing, values
from console.http.pages.page import Context, PageRequest, page_view
from ledger.access.actors import May
from ledger.errors import Invalid
from ledger.store import clock
from ledger.viewing import descriptions
from workers.register import reports
from workers.register.entries import day_of
from workers.register.reports import Period, ToolLine

_TITLES = {
    "calls": "Calls",
    "succeeded": "Succeeded",
    "reversed": "Reversed",
    "not_done": "Not done",
    "unfinished": "Unfinished",
    "gated": "Gated",
    "in_doubt": "In doubt",
    "settled_by_hand": "Settled by hand",
    "edited": "Edited",
    "approved_by_its_editor": "Approved by their editor",
    "denied": "Denied",
    "conflicting": "Conflicting",
    "approved_by": "Approved by",
    "refused_by": "Rejected or sent back by",
    "signed_with": "Signed with an unvouched passkey",
}
_MEANINGS = {
    "in_doubt": "At the period's end, nobody knew if they had happened.",
    "settled_by_hand": "A person gave a verdict on a doubt.",
    "edited": "An approver changed the arguments.",
    "approved_by_its_editor": "The same person changed and approved them.",
    "denied": "The policy or an approver refused them.",
    "reversed": "The effect was taken back later.",
    "conflicting": "A late outcome contradicted the record.",
}
_LEFT_OUT = {
    "erased": "whose payloads were erased",
    "secret": "in which it is secret",
    "unreadable": "in which it could not be read",
    "withheld": "that this account may not read",
}
_MOST_SUMS = 24
"""For one tool. Only arguments that use data as their keys come to more."""


@page_view()
def overview(page: PageRequest) -> HttpResponse:
    agents = reports.names(reports.audited(page.actor))
    form = forms.PeriodQuery(page.request.GET, choices={"agent": agents})
    try:
        asked = form.read()
        period, agent = Period.of(asked.get("since"), asked.get("until")), asked.get("agent")
        report = reports.report(page.actor, period, agent)
    except Invalid as refusal:
        page.refusal = refusal
        return page.render("audit/register.html", {"form": form})

    def describe() -> Context:
        names = actors.names(report.voters)
        shown = page.request.GET.copy()
        shown["since"], shown["until"] = str(period.first), str(period.last)
        return {
            "form": forms.PeriodQuery(shown, choices={"agent": agents}),
            "report": report,
            "scope": _query(period, agent=agent),
            "days": _query(period),
            "months": _months(agent),
            "columns": [_TITLES[name] for name in get_args(reports.Column)],
            "lines": [_line(period, line, "within") for line in report.lines],
            "earlier": [_line(period, line, "earlier") for line in report.earlier],
            "calls": sum(line.counts["calls"] for line in report.lines),
            "gated": sum(line.counts["gated"] for line in report.lines),
            "exceptions": [
                (_TITLES[name], _MEANINGS[name], count, _link(period, figure=name, agent=agent))
                for name, count in report.exceptions.items()
            ],
            "unvouched": [
                (key, _link(period, figure="signed_with", passkey=str(key.seq), agent=agent))
                for key in report.unvouched
            ],
            "sees_system_chain": page.actor.may(May.INSPECT),
            "voters": [
                (
                    names[voter],
                    [
                        (n, _link(period, figure=way, voter=voter, agent=agent))
                        for way, n in ways.items()
                    ],
                )
                for voter, ways in report.voters.items()
            ],
        }

    return page.live("audit/register.html", (agents, report), describe)


def _query(period: Period, **filters: str | None) -> str:
    given = {name: value for name, value in filters.items() if value}
    return urlencode({"since": period.first, "until": period.last, **given})


def _link(period: Period, **filters: str | None) -> str:
    return f"{reverse('register_calls')}?{_query(period, **filters)}"


def _months(agent: str | None) -> list[tuple[str, str]]:
    """This month and the two before it, each with the query that opens it."""
    months = []
    first: date = day_of(clock.now()).replace(day=1)
    for _ in range(3):
        last = (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)
        months.append((f"{first:%B %Y}", _query(Period(first, last), agent=agent)))
        first = (first - timedelta(days=1)).replace(day=1)
    return months


def _line(period: Period, line: ToolLine, requested: reports.Requested) -> Context:
    own = {"agent": line.agent, "tool": line.tool, "requested": requested}
    return {
        "agent": line.agent,
        "tool": line.tool,
        "counts": [
            (_TITLES[name], count, _link(period, figure=name, **own))
            for name, count in line.counts.items()
            if not (name == "calls" and requested == "earlier")
        ],
        "sums": line.sums[:_MOST_SUMS],
        "more_sums": len(line.sums[_MOST_SUMS:]),
        "left_out": [(gap, _LEFT_OUT[gap.why]) for gap in line.left_out],
    }


@page_view()
def calls(page: PageRequest) -> HttpResponse:
    reports.audited(page.actor)
    asked = page.read(forms.FigureQuery)
    period = Period.of(asked.get("since"), asked.get("until"))
    filters = {name: asked[name] for name in asked.keys() - {"since", "until", "after"}}
    wanted, behind = reports.Selection(**filters), reports.events_behind()
    entries, count, last = reports.calls(
        page.actor, period, wanted, asked.get("after"), listing.PAGE
    )
    parts = [(entry.task, "arguments", entry.arguments_before(period.end)) for entry in entries]
    cases = descriptions.cases_of(page.actor, [entry.task for entry in entries])
    rows = [
        {
            "id": entry.id,
            "task": entry.task,
            "agent": entry.agent,
            "tool": entry.tool,
            "title": cases[entry.task].name if entry.task in cases else None,
            "requested_at": entry.requested_at,
            "status": entry.status_before(period.end),
            "preview": preview,
        }
        for entry, preview in zip(entries, values.previews(page.actor, parts), strict=True)
    ]
    context = {
        "title": _TITLES[wanted.figure],
        "voter": actors.names([wanted.voter]).get(wanted.voter or ""),
        "period": period,
        "scope": _query(period),
        "asked": asked,
        "rows": rows,
        "count": count,
        "next": last,
        "behind": behind,
    }
    return page.render("audit/register_calls.html", context)


@page_view()
def unmatched(page: PageRequest) -> HttpResponse:
    reports.audited(page.actor)
    asked = page.read(forms.UnmatchedQuery)
    period, start = Period.of(asked.get("since"), asked.get("until")), asked.get("after", 0)
    rows, end = reports.unmatched(page.actor, period), start + listing.PAGE
    context = {"rows": rows[start:end], "count": (count := rows.count()), "asked": asked}
    context |= {"period": period, "scope": _query(period), "next": end if end < count else None}
    return page.render("audit/register_unmatched.html", context)
