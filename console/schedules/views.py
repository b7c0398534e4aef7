"""Listing, adding and changing schedules."""

from dataclasses import replace
from datetime import datetime
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.urls import reverse

from console.http.pages import actors, listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.http.pages.schema_forms import SchemaForm
from console.schedules.forms import MISSED, OVERLAP, NewScheduleForm, TimingForm
from console.tasks.views.index import task_rows
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format.events import SYSTEM
from ledger.models import Task
from ledger.store import clock
from ledger.viewing.timeline import Payload
from workers.engine.tasks import creation
from workers.models import Schedule
from workers.schedules import cron, inputs, managing


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    rows = list(managing.visible(page.actor))
    context = {"schedules": rows, "agents": page.agents(May.SCHEDULE)}
    state = (context["agents"], list(map(listing.columns, rows)))
    return page.live("schedules/list.html", state, lambda: context)


@page_view(form=True)
def new(page: PageRequest, name: str) -> HttpResponse:
    page.actor.require(May.SCHEDULE, name)
    agent = creation.definition(name, lambda known: page.actor.may(May.SCHEDULE, known))
    fields = SchemaForm(inputs.schema(agent), page.request.POST)
    context: Context = {"agent": name, "fields": fields, "form": page.form(NewScheduleForm)}

    def act() -> Done | None:
        form = page.read(NewScheduleForm)
        typed_cron, typed_zone = form["cron"], form["time_zone"]
        timing = " ".join(f"{typed_cron} {typed_zone}".split())
        is_stale = fields.is_sent and form["previewed"] not in ("", timing)
        if page.action == "preview" or is_stale:
            expression, zone = cron.read(typed_cron), cron.read_zone(typed_zone)
            ticks = list(islice(cron.ticks(expression, zone, clock.now()), 5))
            context.update(in_words=cron.in_words(expression), upcoming=_on_the_clock(ticks, zone))
            context["previewed"] = timing
            if page.action != "preview":
                message = "The timing changed after the preview. Check its ticks, then add it."
                raise Conflict("stale_preview", message)
        elif fields.is_sent:
            choices = replace(form["timing"], input=fields.read())
            added = managing.add(page.actor, name, form["name"], choices)
            return Done(f"You added schedule {added.name}.", reverse("schedule", args=[added.id]))
        return None

    return page.submit(act) or page.render("schedules/new.html", context)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    actor, action = page.actor, page.action
    schedule = managing.get(actor, id)
    sent = page.request.POST if action == "input" else QueryDict()
    fields = SchemaForm(inputs.schema(creation.definition(schedule.agent)), sent)
    if done := page.submit(lambda: _act(page, id, fields)):
        return done
    schedule = managing.get(actor, id)  # A refusal may be because it has just changed.
    tasks = list(actor.visible(Task).filter(id__in=schedule.recent).order_by("-created_at"))

    def describe() -> Context:
        return {
            "form": page.form(TimingForm, "timing", initial=_seen(schedule)),
            **_contents(actor, schedule),
            "schedule": schedule,
            "seen": _seen(schedule),
            "tasks": tasks,
            "rows": task_rows(actor, tasks),
            "fields": fields,
            "authors": actors.names(schedule.authors).values(),
            "missed": MISSED.get(schedule.missed),
            "overlap": OVERLAP.get(schedule.overlap),
            "may_change": actor.may(May.SCHEDULE, schedule.agent),
        }

    is_due = schedule.next_at is not None and schedule.next_at <= clock.now()
    state = (listing.columns(schedule), is_due, [(task.id, task.status) for task in tasks])
    return page.live("schedules/detail.html", state, describe)


def _seen(schedule: Schedule) -> Context:
    settings = {name: getattr(schedule, name) for name in ("cron", "missed", "overlap")}
    is_paused = schedule.next_at is None
    return settings | {
        "time_zone": schedule.zone,
        "sealed": schedule.sealed_input,
        "paused": is_paused,
    }


@transaction.atomic
def _act(page: PageRequest, id: UUID, fields: SchemaForm) -> Done | None:
    actor, here = page.actor, page.request.path
    schedule = managing.get(actor, id, to_change=True)
    named = f"schedule {schedule.name} of {schedule.agent}"
    if page.action != "pause":  # A pause loses nothing, and may be urgent.
        page.require_unchanged(f"Schedule {schedule.name}", _seen(schedule))
    match page.action:
        case "pause":
            managing.pause(actor, id)
            return Done(f"You paused {named}.", here)
        case "resume":
            managing.resume(actor, id)
            return Done(f"You resumed {named}.", here)
        case "remove":
            managing.remove(actor, id)
            return Done(f"You removed {named}.", reverse("schedules"))
        case "timing":
            new = managing.change(actor, id, page.read(TimingForm)["timing"])
            return Done(f"You set {named} to {new.cron} in {new.zone}.", here)
        case "input" if fields.is_sent:
            managing.change(actor, id, managing.ScheduleChoices(input=fields.read() or {}))
            return Done(f"You replaced the input of {named}.", here)
        case "input":
            return None
    raise Invalid("unknown_action", "The form names no action. Send it again from here.")


def _contents(actor: Actor, schedule: Schedule) -> Context:
    try:
        input = managing.shown_input(actor, schedule)
    except Conflict as damage:
        return {"damage": damage}
    stored = None if input is None else codec.encode(input)
    part = Payload("", "withheld" if stored is None else "shown", content=stored)
    return {
        "erased": inputs.was_erased(schedule),
        "input": None if input == {} else values.present(SYSTEM, "input", part),
        "in_words": cron.in_words(schedule.cron),
        "upcoming": _on_the_clock(managing.upcoming(schedule), schedule.zone),
    }


def _on_the_clock(ticks: list[datetime], zone: str) -> list[tuple[datetime, str]]:
    return [(tick, cron.on_the_clock(tick, zone)) for tick in ticks]
