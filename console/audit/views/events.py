"""The system chain, and any one event with the proofs that it is sealed."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.utils.safestring import mark_safe

from console.audit.views.fields import number
from console.http.api.outputs import Download
from console.http.pages import listing, values
from console.http.pages.page import PageRequest, page_view
from console.timeline import history, sentences
from ledger.access.actors import May
from ledger.errors import not_found
from ledger.format.events import SYSTEM
from ledger.models import Log
from ledger.sealing import proofs
from ledger.viewing import timeline


@page_view()
def system_chain(page: PageRequest) -> HttpResponse:
    page.actor.require(May.INSPECT)
    last, asked = Log.objects.get().seq, listing.parameters(page.request, "after")
    after = number(asked, "after") if asked else max(last - history.PAGE, 0)
    entries = timeline.read_system(page.actor, after, history.PAGE)
    context = {
        "lines": lines(entries, {}),
        "after": after,
        "last": last,
        "earlier": max(after - history.PAGE, 0),
        "later": after + history.PAGE if after + history.PAGE < last else None,
    }
    return page.render("audit/system_chain.html", context)


@page_view()
def proof(page: PageRequest, seq: int, id: UUID = SYSTEM) -> HttpResponse:
    if not 0 < seq < 2**53:
        raise not_found("event", seq)
    found = proofs.inclusion(page.actor, id, seq)
    asked = listing.parameters(page.request, "get", "since")
    files = {
        "proof": (f"{seq}.tlog-proof", found.text),
        "checkpoint": ("checkpoint", found.at.note),
    }
    if asked.get("get") == "consistency":
        files["consistency"] = "consistency.txt", proofs.consistency(number(asked, "since"))
    if asked.get("get") in files:
        name, text = files[asked["get"]]
        return Download(name, len(text.encode()), [text.encode()])  # type: ignore[return-value]
    return page.render("audit/proof.html", {"proof": found, "header": found.event.header})


def lines(entries: list[timeline.Entry], tools: Mapping[UUID, str]) -> list[history.Line]:
    """Events of any chain. An account that one is about is called by its name."""
    events = [entry.event for entry in entries if entry.event]
    accounts = {f"user:{id}" for event in events if (id := getattr(event.facts, "account", None))}
    names = history.who({event.header.actor for event in events} | accounts)
    return [_line(entry, names, tools) for entry in entries]


def _line(entry: timeline.Entry, names: dict[str, str], tools: Mapping[Any, str]) -> history.Line:
    if (event := entry.event) is None:
        return history.Line(entry.seq, str(entry.damage), "damaged", "alert")
    facts, who = event.facts, names[event.header.actor]
    say = sentences.choose(facts)
    words = str(sentences.write(facts, who, tools.get(getattr(facts, "intent", None), "a tool")))
    if account := getattr(facts, "account", None):
        words = words.replace(str(account), names[f"user:{account}"])
    parts = {name: values.present(SYSTEM, name, part) for name, part in entry.parts.items()}
    return history.Line(entry.seq, mark_safe(words), say.tone, say.icon, event, who, parts)
