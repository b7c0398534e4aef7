"""Pages about one event of a task: its data, a large part, a conversation, and the state."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from console.http.pages import values
from console.http.pages.page import Context, PageRequest, page_view
from console.tasks.forms import ConversationQuery
from console.tasks.views import detail
from console.timeline import conversations, history
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.models import Intent, Task
from ledger.viewing import descriptions, past, timeline

MESSAGES = 40
_SIGNALS = 50
_EXCERPT = 100_000  # Characters of a large part that a page shows. Browsers stall on megabytes.


def heading(actor: Actor, task: Task, seq: int) -> Context:
    """Return the context of `tasks/about_event.html`, which these pages extend."""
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
        end = page.read(ConversationQuery, len(messages)).get("to", len(messages))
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


@page_view()
def part(page: PageRequest, id: UUID, commitment: str, as_text: bool = False) -> HttpResponse:
    task = page.actor.get(Task, id)
    rendered = codec.render(timeline.part(page.actor, task, commitment))
    if as_text:
        return HttpResponse(rendered, "text/plain; charset=utf-8")
    context = {
        "task": task,
        "commitment": commitment,
        "excerpt": rendered[:_EXCERPT],
        "rest": max(len(rendered) - _EXCERPT, 0),
    }
    if not context["rest"]:
        context |= values.load(page.actor, id, codec.MAX_BYTES, value=commitment)
    if page.is_htmx:
        return render(page.request, "tasks/_part.html", context)
    return page.render("tasks/part.html", context)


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
