"""One event of a task: its raw data, a model's conversation, and the state that it left."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from console.http.pages import listing, values
from console.http.pages.page import Context, PageRequest, page_view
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


@page_view()
def details(page: PageRequest, id: UUID, seq: int) -> HttpResponse:
    context = heading(page.actor, page.actor.get(Task, id), seq)
    if page.is_htmx:
        return render(page.request, "tasks/_loaded_event.html", context)
    return page.render("tasks/event.html", context)


@page_view()
def conversation(page: PageRequest, id: UUID, seq: int) -> HttpResponse:
    task = page.actor.get(Task, id)
    _, parts = timeline.model_call(page.actor, task, seq)
    context = heading(page.actor, task, seq)
    context |= {name: values.Value(id, parts[name]) for name in ("arguments", "result")}
    if asked := parts["arguments"].content:
        messages, settings = conversations.prompt(codec.plain(asked))
        end = _end(page, len(messages))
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
    return page.render("tasks/conversation.html", context)


def _end(page: PageRequest, count: int) -> int:
    asked = listing.parameters(page.request, "to").get("to")
    if asked is None:
        return count
    if not (asked.isdecimal() and len(asked) < 10 and 1 <= int(asked) <= count):
        message = f"This prompt has {count} messages, so to must be from 1 to {count}."
        raise Invalid("invalid_cursor", message)
    return int(asked)


@page_view()
def state(page: PageRequest, id: UUID, seq: int) -> HttpResponse:
    actor, task = page.actor, page.actor.get(Task, id)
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
    return page.render("tasks/state.html", context)
