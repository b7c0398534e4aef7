"""One event of a task: its raw data, a model's conversation, and the state that it left."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from console.http.pages import listing, values
from console.http.pages.visit import Context, Visit, page
from console.tasks import conversations
from console.tasks.views import detail
from console.timeline import history
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.models import Intent, Task
from ledger.viewing import descriptions, past, timeline

MESSAGES = 40
_SIGNALS = 50


def heading(actor: Actor, task: Task, seq: int) -> Context:
    """What each page about an event begins with."""
    _, entry = timeline.one(actor, task, seq, values.INLINE_BYTES)
    return {
        "task": task,
        "about": descriptions.of(actor, [task])[task.id],
        "line": history.lines(actor, task, [entry])[0],
        "back": history.link(task.id, seq),
        "operates": actor.may(May.OPERATE, task.agent),
    }


@page()
def details(visit: Visit, id: UUID, seq: int) -> HttpResponse:
    context = heading(visit.actor, visit.actor.get(Task, id), seq)
    if visit.is_htmx:
        return render(visit.request, "tasks/_loaded_event.html", context)
    return visit.show("tasks/event.html", context)


@page()
def conversation(visit: Visit, id: UUID, seq: int) -> HttpResponse:
    task = visit.actor.get(Task, id)
    _, parts = timeline.model_call(visit.actor, task, seq)
    context = heading(visit.actor, task, seq)
    context |= {name: values.Value(id, parts[name]) for name in ("arguments", "result")}
    if asked := parts["arguments"].content:
        messages, settings = conversations.prompt(codec.plain(asked))
        end = _end(visit, len(messages))
        start = max(end - MESSAGES, 0)
        context |= {
            "messages_seen": messages[start:end],
            "start": start,
            "end": end,
            "count": len(messages),
            "later": min(end + MESSAGES, len(messages)),
            "first": min(MESSAGES, len(messages)),
            "settings": {name: conversations.as_text(v) for name, v in settings.items()},
        }
    if said := parts["result"].content:
        context["reply"] = conversations.reply(codec.plain(said))
    return visit.show("tasks/conversation.html", context)


def _end(visit: Visit, count: int) -> int:
    asked = listing.parameters(visit.request, "to").get("to")
    if asked is None:
        return count
    if not (asked.isdecimal() and len(asked) < 10 and 1 <= int(asked) <= count):
        message = f"This prompt has {count} messages, so to must be from 1 to {count}."
        raise Invalid("invalid_cursor", message)
    return int(asked)


@page()
def state(visit: Visit, id: UUID, seq: int) -> HttpResponse:
    actor, task = visit.actor, visit.actor.get(Task, id)
    context, then = heading(actor, task, seq), past.state_at(task, seq)
    calls = past.recent_calls(then)
    context |= {
        "then": then.task,
        "case": descriptions.as_of(actor, then.task),
        "saved": values.load(actor, id, input=then.task.saved)["input"],
        "measures": detail.measures(then.task),
        "calls": calls,
        "earlier_calls": Intent.objects.filter(task=id, seq__lte=seq).count() - len(calls),
        "signals": [signal for signal in then.signals.values() if not signal.taken][:_SIGNALS],
    }
    return visit.show("tasks/state.html", context)
