"""Who visits in the benchmark of pages, and the address of each page for them."""

from collections.abc import Iterator

from django.conf import settings
from django.test import Client
from pages_ledger import SMALLEST

from console.tasks.paging import TimelinePage
from ledger.access import accounts, groups
from ledger.access.actors import COMMAND_LINE, Actor, actor_for
from ledger.models import Approval, Event, Intent, Question, Task
from workers.health.figures import FIGURES
from workers.models import Schedule
from workers.schedules import managing

_ROLES = ["operator", "approver", "auditor"]


def visitors() -> Iterator[tuple[str, dict[str, str], dict[str, str]]]:
    """Each holds every role that opens a page: on all agents, or on the smallest alone."""
    if not Schedule.objects.exists():
        nightly = managing.ScheduleChoices("0 2 * * *", "UTC", input={"ticket": "1"})
        managing.add(COMMAND_LINE, SMALLEST, "nightly", nightly)
        groups.add(COMMAND_LINE, "finance")
    for name, roles, agents in (
        ("admin", ["admin", *_ROLES], []),
        ("one-agent", _ROLES, [SMALLEST]),
    ):
        account = accounts.named(name) or accounts.add(COMMAND_LINE, name, roles, agents)
        (client := Client()).force_login(account)
        cookies = {settings.SESSION_COOKIE_NAME: client.cookies[settings.SESSION_COOKIE_NAME].value}
        actor = actor_for(account)
        paths = _lists(actor) | _details(actor) | _long_task()
        yield name, cookies, paths if agents else paths | _administration(actor)


def _lists(actor: Actor) -> dict[str, str]:
    oldest = actor.visible(Task).order_by("created_at")[20]
    day = f"{oldest.created_at:%Y-%m-%d}"
    filters = ["status=unfinished", "status=completed", "status=killed", f"agent={SMALLEST}"]
    filters += ["stage=closed", "label=region-1", "tool=refund", "starter=command"]
    filters += ["overdue=true", "subject=customer-7"]
    # One task's words and ids, words that many or all tasks have, and words that none has together.
    queries = ["ticket-7", "Ticket+1008", "re_7", "broken+re_7", "region-1", "broken"]
    queries += ["re_1+transit", "support+billing", "nowhere"]
    filters += [f"q={query}" for query in queries]
    searches = ["", "?type=vote", "?actor=command", f"?agent={SMALLEST}"]
    plain = [
        *("/", "/?kind=failed", "/?section=others"),
        *("/tasks/", *(f"/tasks/?{filter}" for filter in filters)),
        *(f"/tasks/new/?agent={SMALLEST}", "/tasks/bulk/?action=pause&all=on"),
        *(
            f"/{name}/{status}"
            for name in ("approvals", "questions", "intents")
            for status in ("", "?status=all")
        ),
        "/intents/?status=succeeded&tool=refund",
        *("/agents/", f"/agents/{SMALLEST}/", f"/agents/{SMALLEST}/schedule/", "/schedules/"),
        *("/health/", "/health/?window=30d", *(f"/health/{name}/?window=30d" for name in FIGURES)),
        *("/audit/", "/audit/integrity/", *(f"/audit/search/{query}" for query in searches)),
        *("/stops/", "/security/", "/security/totp/", "/reference/"),
    ]
    ever = "since=2000-01-01"
    line = f"{ever}&figure=succeeded&agent={SMALLEST}&tool=refund&requested=within"
    return {path: path for path in plain} | {
        "/audit/, every day": f"/audit/?{ever}",
        "/audit/calls/, every call": f"/audit/calls/?{ever}",
        "/audit/calls/, one tool": f"/audit/calls/?{line}",
        "/audit/calls/, in doubt": f"/audit/calls/?{ever}&figure=in_doubt",
        "/intents/, by day": f"/intents/?status=all&since={day}&until={day}",
        "/tasks/, last page": f"/tasks/?after={oldest.id}",
        "/tasks/, by id": f"/tasks/?q={oldest.id}",
        "/tasks/, by day": f"/tasks/?since={day}&until={day}",
        "/audit/search/, by day": f"/audit/search/?since={day}&until={day}",
    }


def _details(actor: Actor) -> dict[str, str]:
    tasks = actor.visible(Task).order_by("created_at")
    task, failed = (tasks.filter(status=status)[0] for status in ("completed", "failed"))
    request = actor.visible(Approval).filter(status="pending").earliest("created_at")
    doubt = actor.visible(Intent).filter(status="in_doubt").earliest("created_at")
    return {
        "task": f"/tasks/{task.id}/",
        "task, a value": f"/tasks/{task.id}/parts/{task.input}/",
        "task, state as of an event": f"/tasks/{task.id}/events/{task.seq}/state/",
        "task, fork": f"/tasks/{task.id}/events/4/fork/",
        "task, retry": f"/tasks/{failed.id}/retry/",
        "item": f"/attention/failed/{failed.id}/",
        "approval": f"/approvals/{request.id}/",
        "approval, edit": f"/approvals/{request.id}/edit/",
        "question": f"/questions/{actor.visible(Question).earliest('created_at').id}/",
        "call in doubt": f"/intents/{doubt.id}/",
        "schedule": f"/schedules/{Schedule.objects.get().id}/",
    }


def _long_task() -> dict[str, str]:
    task = Task.objects.filter(agent=SMALLEST).latest("seq")
    calls, page = Intent.objects.filter(task=task.id), f"/tasks/{task.id}/"
    reply = Event.objects.filter(chain=task.id, type="model.replied").latest("seq").seq
    paths = {
        "first page": f"{page}?after=0",
        "last page": page,
        **{f"only {kind}": f"{page}?kind={kind}" for kind in TimelinePage.KINDS},
        "first call": f"/intents/{calls.earliest('seq').id}/",
        "last call": f"/intents/{calls.latest('seq').id}/",
        "first approval": f"/approvals/{Approval.objects.get(task=task.id).id}/",
        "event": f"{page}events/{reply}/details/",
        "proof": f"{page}events/{reply}/",
        "conversation": f"{page}events/{reply}/conversation/",
        "state as of its end": f"{page}events/{task.seq}/state/",
        "fork from its end": f"{page}events/{reply}/fork/",
        "retry": f"{page}retry/",
        "a fork's plan (no limit)": f"{page}events/{reply}/fork/?plan=1",
    }
    return {f"long task, {name}": path for name, path in paths.items()}


def _administration(actor: Actor) -> dict[str, str]:
    plain = [
        *("/policy/", "/policy/edit/", "/notifications/", "/notifications/webhooks/new/"),
        *("/accounts/", "/groups/", "/groups/finance/", "/tokens/", "/roles/"),
        *("/audit/retention/", "/audit/erase/", "/audit/events/", "/audit/events/1/"),
    ]
    return {path: path for path in plain} | {"account": f"/accounts/{actor.account}/"}
