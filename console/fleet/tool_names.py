"""The page on which an admin sees who owns each tool's name, and settles a conflict over one."""

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from console.fleet.forms import OwnerForm, RenameForm
from console.http.pages.page import Done, PageRequest, page_view
from ledger.access.actors import May
from ledger.errors import Invalid
from workers.names import claims, managing, owners
from workers.names.owners import Owners


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    if done := page.submit(lambda: Done(_settle(page), reverse("tool_names"))):
        return done
    known = owners.current()
    tools = sorted(known.terms)
    context = {
        "tools": [(tool, claims.describe(known.all_of(tool)[0])) for tool in tools],
        "seen": _seen(known, *tools),
        "owner_form": page.form(
            OwnerForm, "owner", choices={"tool": tools, "agent": page.agents()}, auto_id="owner-%s"
        ),
        "rename_form": page.form(
            RenameForm, "rename", choices={"old": tools, "new": tools}, auto_id="rename-%s"
        ),
    }
    return page.render("fleet/tool_names.html", context)


@transaction.atomic
def _settle(page: PageRequest) -> str:
    known = managing.everything(page.actor)  # This takes the lock that the actions below need.
    form = page.read(RenameForm if page.action == "rename" else OwnerForm)
    named = [form[name] for name in ("tool", "old", "new") if name in form]
    page.require_unchanged("That tool's owner or its other names", _seen(known, *named))
    match form:
        case {"how": "share", "tool": tool, "agent": agent}:
            managing.share(page.actor, tool, agent)
            return f"You shared {tool} and its keys with agent {agent}."
        case {"how": "hand_over", "tool": tool, "agent": agent}:
            managing.hand_over(page.actor, tool, agent)
            return f"You handed the name {tool} over to agent {agent}, without its keys."
        case {"how": "renamed", "old": old, "new": new}:
            managing.relate(page.actor, old, new, "renamed")
            return f"You said that {old} was renamed {new}, so they have the same keys."
        case {"how": "separated", "old": old, "new": new}:
            managing.relate(page.actor, old, new, "separated")
            return f"You said that {old} and {new} are separate tools, each with its own keys."
    raise Invalid("unknown_action", "Say whether the two are the same tool.")


def _seen(known: Owners, *tools: str) -> dict[str, object]:
    return {
        tool: repr([owner.key_space, sorted(owner.agents), sorted(owner.same_as)])
        for tool in tools
        if (owner := known.of_tool(tool))
    }
