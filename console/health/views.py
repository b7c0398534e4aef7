"""The health page, and the page of one figure, which lists the tasks that it counts."""

from datetime import datetime
from urllib.parse import urlencode

from django.http import HttpResponse
from django.urls import reverse

from console.health import charts, numbers
from console.health.forms import LAST_PAGE, FigureQuery, OverviewQuery
from console.http.pages.page import Context, PageRequest, page_view
from ledger.models import Task
from ledger.viewing import descriptions
from workers.health import reports, rollups
from workers.health.figures import FIGURES, USUAL, WINDOWS, Figure, Sums
from workers.health.reports import HealthReport

_PAGE = 25


def _format(figure: Figure, sums: Sums) -> Context:
    reading = figure.read(sums)
    text = numbers.amount(reading.value, figure.unit)
    basis = numbers.basis(figure, reading)
    return {"value": reading.value, "text": text, "basis": basis, "flagged": reading.flagged}


@page_view(needs_role=True)
def overview(page: PageRequest) -> HttpResponse:
    asked = page.read(OverviewQuery)
    report, shared = _report(page, asked)

    def describe() -> Context:
        figures = FIGURES.values()
        cards = [_card(figure, report, charts.over_time(figure, report)) for figure in figures]
        rows = []
        for name, sums in report.agents.items():
            scope = _scope(report, agent=name)
            cells = [(f"{card['path']}?{scope}", _format(card["figure"], sums)) for card in cards]
            rows.append((name, cells))
        return shared | {"cards": cards, "rows": rows}

    return page.live("health/overview.html", shared, describe)


@page_view(needs_role=True)
def detail(page: PageRequest, name: str) -> HttpResponse:
    figure = reports.figure(name)
    asked = page.read(FigureQuery)
    report, shared = _report(page, asked)
    drilldown = reports.drill_down(
        page.actor, report, figure, asked.get("measure"), asked.get("bucket")
    )

    def link(start: datetime) -> str:
        return f"?{_scope(report, bucket=f'{start:%Y-%m-%dT%H:%MZ}')}#tasks"

    def describe() -> Context:
        chart = charts.over_time(figure, report, link, drilldown.bucket)
        buckets = [(at, link(at), _format(figure, sums)) for at, sums in report.buckets.items()]
        return shared | {
            "card": _card(figure, report, chart),
            "buckets": [bucket for bucket in buckets if bucket[2]["value"] is not None],
            "bars": _bars(figure, report),
            "drilldown": drilldown,
            "tabs": [(m, figure.drilldowns[m], count) for m, count in drilldown.counts.items()],
            **_tasks(page, figure, drilldown, asked.get("page", 1)),
        }

    return page.live("health/figure.html", shared, describe)


def _report(page: PageRequest, asked: dict[str, str]) -> tuple[HealthReport, Context]:
    report = reports.report(page.actor, asked.get("window", USUAL.name), asked.get("agent"))
    return report, {
        "report": report,
        "scope": _scope(report),
        "windows": list(WINDOWS.values()),
        "agents": reports.agent_names(page.actor),
        "catching_up": rollups.FOLLOWER.backlog() > 5 * rollups.BATCH,
    }


def _scope(report: HealthReport, **changes: str) -> str:
    chosen = {"window": report.window.name, "agent": report.agent} | changes
    return urlencode({name: value for name, value in chosen.items() if value})


def _card(figure: Figure, report: HealthReport, chart: charts.Chart) -> Context:
    return {
        "figure": figure,
        "path": reverse("figure", args=[figure.name]),
        "total": _format(figure, report.total),
        "limit": figure.limit and numbers.amount(figure.limit, figure.unit),
        "over": sum(figure.read(sums).flagged for sums in report.agents.values()),
        "chart": chart,
    }


def _bars(figure: Figure, report: HealthReport) -> list[tuple[str, Context, float]]:
    """Return each agent that has a value, largest first, with its bar's length in per cent."""
    readings = {name: _format(figure, sums) for name, sums in report.agents.items()}
    counted = {name: each for name, each in readings.items() if each["value"] is not None}
    top = charts.ceiling(figure, [each["value"] for each in counted.values()])
    bars = [(name, each, round(100 * each["value"] / top, 2)) for name, each in counted.items()]
    return sorted(bars, key=lambda bar: -bar[2])


def _tasks(page: PageRequest, figure: Figure, drilldown: reports.Drilldown, number: int) -> Context:
    found = list(drilldown.rows[(number - 1) * _PAGE : number * _PAGE + 1])
    listed = found[:_PAGE]
    tasks = page.actor.visible(Task).in_bulk([part.task for part in listed])
    cases = descriptions.of(page.actor, list(tasks.values()))
    measured = figure.unit != "ratio" and drilldown.measure == figure.measure
    rows = [
        {
            "counted": part,
            "task": tasks[part.task],
            "title": cases[part.task].case.name,
            "amount": measured and numbers.amount(figure.scaled(int(part.amount)), figure.unit),
        }
        for part in listed
        if part.task in tasks
    ]
    more = len(found) > _PAGE
    return {
        "rows": rows,
        "measured": measured,
        "previous": number - 1,
        "next": number + 1 if more and number < LAST_PAGE else None,
        "cut_short": more and number == LAST_PAGE,
    }
