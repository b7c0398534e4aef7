"""The names of actors, as HTML that can begin a sentence."""

from collections.abc import Iterable

from django.utils.html import format_html

from console.http.pages import text
from ledger.access import accounts
from ledger.models import Task


def names(actors: Iterable[str | None]) -> dict[str, str]:
    found = accounts.names(actor for actor in actors if actor)
    return {actor: _name(actor, name) for actor, name in found.items()}


def requesters(task: Task) -> dict[str, object]:
    """Name who started the task, and on whose behalf it runs.

    If another task started it, `askers` are the people behind that one, or else its schedule.
    """
    behind = task.requesters if task.starter.startswith("task:") else []
    askers = [actor for actor in behind if actor.startswith("user:")] or behind
    found = names([task.starter, task.on_behalf_of, *askers])
    return {
        "starter": found[task.starter],
        "runs_for": found.get(task.on_behalf_of or ""),
        "askers": [found[actor] for actor in askers],
    }


def _name(actor: str, name: str) -> str:
    kind, _, id = actor.partition(":")
    if kind == "user":
        return format_html('<bdi class="who">{}</bdi>', text.prose(name))
    if kind in ("task", "schedule"):
        return format_html("{} <code>{}</code>", kind.capitalize(), id[:8])
    if id:
        process, dot, child = id.partition(".")
        called = "Remote process" if kind == "remote" else kind.capitalize()
        short = f"{called} {process[:4]}{dot}{child[:6]}"
        return format_html('<span title="{}">{}</span>', actor, short)
    return format_html("The {}", name)
