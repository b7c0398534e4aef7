"""A stored value that is too large to come with its page."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from console.http.pages.page import PageRequest, page_view
from counterfoil import codec
from ledger.models import Task
from ledger.viewing import timeline

_EXCERPT = 100_000
"""Characters of a large part that a page shows. Browsers stall on laying out megabytes."""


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
        "rest": f"{len(rendered) - _EXCERPT:,}" if len(rendered) > _EXCERPT else None,
    }
    if page.is_htmx:
        return render(page.request, "tasks/_part.html", context)
    return page.render("tasks/part.html", context)
