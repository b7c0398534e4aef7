"""The health page, and each figure's own, which leads to the tasks behind it."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from django.http import HttpResponse
from django.urls import reverse

from console.health import charts, numbers
from console.http.pages import listing
from console.http.pages.page import Context, PageRequest, page_view
from ledger.errors import Invalid
from ledger.models import Task
from ledger.viewing import descriptions
from workers.health import reports, rollups
from workers.health.figures import FIGURES, Figure, Sums
from workers.health.reports import HealthReport
from workers.health.windows import USUAL, WINDOWS

_PAGE = 25
_LAST_PAGE = 400


@dataclass(frozen=True)
class Shown:
    value: float | None
    text: str
    basis: str
    flagged: bool

    @classmethod
    def of(cls, figure: Figure, sums: Sums) -> "Shown":
        reading = figure.read(sums)
        text = numbers.amount(reading.value, figure.unit)
        return cls(reading.value, text, numbers.basis(figure, reading), reading.flagged)


@page_view(needs_role=True)
def overview(page: PageRequest) -> HttpResponse:
    asked = listing.parameters(page.request, "window", "agent")
    found, shared = _report(page, asked)

    def describe() -> Context:
        figures = FIGURES.values()
        cards = [_card(figure, found, charts.over_time(figure, found)) for figure in figures]
        rows = [
            (name, [(f"{card['path']}?{scope}", Shown.of(card["figure"], sums)) for card in cards])
            for name, sums in found.agents.items()
            for scope in [_scope(found, agent=name)]
        ]
        return shared | {"cards": cards, "rows": rows}

    return page.live("health/overview.html", shared, describe)


@page_view(needs_role=True)
def detail(page: PageRequest, name: str) -> HttpResponse:
    figure = reports.figure(name)
    asked = listing.parameters(page.request, "window", "agent", "measure", "bucket", "page")
    found, shared = _report(page, asked)
    behind = reports.drill_down(
        page.actor, found, figure, asked.get("measure"), asked.get("bucket")
    )
    number = _page_number(asked.get("page", "1"))

    def link(start: datetime) -> str:
        return f"?{_scope(found, bucket=f'{start:%Y-%m-%dT%H:%MZ}')}#tasks"

    def describe() -> Context:
        chart = charts.over_time(figure, found, link, behind.bucket)
        buckets = [(at, link(at), Shown.of(figure, sums)) for at, sums in found.buckets.items()]
        return shared | {
            "card": _card(figure, found, chart),
            "buckets": [bucket for bucket in buckets if bucket[2].value is not None],
            "bars": _bars(figure, found),
            "behind": behind,
            "tabs": [(m, figure.drilldowns[m], count) for m, count in behind.counts.items()],
            **_tasks(page, figure, behind, number),
        }

    return page.live("health/figure.html", shared, describe)


def _report(page: PageRequest, asked: dict[str, str]) -> tuple[HealthReport, Context]:
    found = reports.report(page.actor, asked.get("window", USUAL.name), asked.get("agent"))
    return found, {
        "report": found,
        "scope": _scope(found),
        "windows": list(WINDOWS.values()),
        "agents": reports.agent_names(page.actor),
        "catching_up": rollups.backlog() > 5 * rollups.BATCH,
    }


def _scope(found: HealthReport, **changes: str) -> str:
    chosen = {"window": found.window.name, "agent": found.agent} | changes
    return urlencode({name: value for name, value in chosen.items() if value})


def _card(figure: Figure, found: HealthReport, chart: charts.Chart) -> Context:
    return {
        "figure": figure,
        "path": reverse("figure", args=[figure.name]),
        "total": Shown.of(figure, found.total),
        "limit": figure.limit and numbers.amount(figure.limit, figure.unit),
        "over": sum(figure.read(sums).flagged for sums in found.agents.values()),
        "chart": chart,
    }


def _bars(figure: Figure, found: HealthReport) -> list[tuple[str, Shown, float]]:
    """Each agent that has a value, the largest first, with its bar's length in per cent."""
    shown = {name: Shown.of(figure, sums) for name, sums in found.agents.items()}
    top = charts.ceiling(figure, [one.value for one in shown.values()])
    bars = [(n, s, round(100 * s.value / top, 2)) for n, s in shown.items() if s.value is not None]
    return sorted(bars, key=lambda bar: -bar[2])


def _page_number(typed: str) -> int:
    if not (typed.isdecimal() and len(typed) < 5 and 1 <= int(typed) <= _LAST_PAGE):
        raise Invalid(
            "invalid_parameter", f"The page must be a whole number from 1 to {_LAST_PAGE}."
        )
    return int(typed)


def _tasks(page: PageRequest, figure: Figure, behind: reports.Drilldown, number: int) -> Context:
    found = list(behind.rows[(number - 1) * _PAGE : number * _PAGE + 1])
    shares = found[:_PAGE]
    tasks = page.actor.visible(Task).in_bulk([share.task for share in shares])
    cases = descriptions.of(page.actor, list(tasks.values()))
    measured = figure.unit != "ratio" and behind.measure == figure.measure
    rows = [
        {
            "share": share,
            "task": tasks[share.task],
            "title": cases[share.task].case.name,
            "amount": measured and numbers.amount(figure.scaled(int(share.amount)), figure.unit),
        }
        for share in shares
        if share.task in tasks
    ]
    more = len(found) > _PAGE
    return {
        "rows": rows,
        "measured": measured,
        "previous": number - 1,
        "next": number + 1 if more and number < _LAST_PAGE else None,
        "cut_short": more and number == _LAST_PAGE,
    }
