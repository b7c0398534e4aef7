"""The forms on a task's page. Each calls one action."""

from uuid import UUID

from console.http.pages import listing, schema_forms
from console.http.pages.page import Done, PageRequest
from counterfoil import UnreadableValue, codec
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.models import Task
from workers import actions
from workers.actions import bulk

_DONE = {
    "pause": "You paused the task.",
    "resume": "You resumed the task.",
    "cancel": "You cancelled the task.",
    "kill": "You killed the task.",
    "signal": "You sent the signal.",
    "interrupt": "You left the agent a message.",
    "budget": "You raised the budget.",
    "right": "You marked the result right.",
    "wrong": "You marked the result wrong.",
}
_LIMITS = {
    "type": "object",
    "properties": {
        "calls": {"type": "integer"},
        "tokens": {"type": "integer"},
        "cost": {"anyOf": [{"type": "number"}, {"type": "string", "x-decimal": True}]},
        "running": {"type": "integer", "title": "Seconds running"},
        "repeats": {"type": "integer", "title": "Repeats in a row"},
    },
}


def offered(actor: Actor, task: Task) -> list[str]:
    """Those at the top of the page."""
    if task.ended or not actor.may(May.OPERATE, task.agent):
        return []
    hold = "resume" if task.status in ("paused", "blocked") else "pause"
    return [hold, "kill"] if task.unwinding else ["signal", "interrupt", hold, "cancel", "kill"]


def limits(page: PageRequest) -> schema_forms.Form:
    return schema_forms.Form(_LIMITS, page.request.POST, name="limits")


def operate(page: PageRequest, id: UUID, budget: schema_forms.Form) -> Done:
    """`once` is the form's own idempotency key, so that one sent twice acts once."""
    actor, reason, once = page.actor, page.field("reason"), page.field("once") or None
    match action := listing.one_of("action", page.field("action"), _DONE):
        case "signal":
            actions.signal(actor, id, page.field("signal").strip(), _value(page), once)
        case "interrupt":
            actions.interrupt(actor, id, page.field("message"), once)
        case "budget":
            actions.raise_budget(actor, id, reason, **(budget.read() or {}))
        case "right" | "wrong":
            actions.judge(actor, id, right=action == "right", reason=reason)
        case _:
            bulk.OPERATIONS[action](actor, id, reason)
    return Done(_DONE[action], page.request.path)


def _value(page: PageRequest) -> object:
    typed = page.field("value")
    if not (typed.strip() and page.field("json")):
        return typed if typed.strip() else None
    try:
        return codec.parse_json(typed)
    except UnreadableValue as error:
        raise Invalid("invalid_signal", str(error)) from None
