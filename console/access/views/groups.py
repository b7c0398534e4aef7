"""An admin's list of groups, and the page of one."""

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse

from approvals import group_deletion
from console.access import forms
from console.http.pages.visit import Context, Done, Visit, page
from ledger.access import accounts, grants, groups


@page(form=True)
def index(visit: Visit) -> HttpResponse:
    rows = groups.visible(visit.actor).annotate(size=Count("user"))

    def add() -> Done:
        group = groups.add(visit.actor, visit.field("name").strip())
        return Done(f"The group {group} is made.", reverse("group", args=[group.name]))

    def context() -> Context:
        return {"rows": list(grants.grants_of_many(list(rows)).items())}

    return forms.respond(visit, "access/groups.html", {"add": add}, context)


@page(form=True)
def detail(visit: Visit, name: str) -> HttpResponse:
    actor = visit.actor
    group = groups.find(actor, name)

    def join() -> str:
        groups.add_member(actor, group, account := accounts.find(visit.field("name").strip()))
        return f"{account} is now in {group}."

    def leave() -> str:
        groups.remove_member(actor, group, account := accounts.find(visit.field("name")))
        return f"{account} has left {group}."

    def delete() -> Done:
        group_deletion.delete(actor, name)
        return Done(f"The group {name} is deleted.", reverse("groups"))

    def context() -> Context:
        everyone = accounts.visible(actor)
        mapping = settings.OIDC.groups if settings.OIDC else ()
        return forms.choices() | {
            "group": group,
            "grants": grants.grants_of(group),
            "members": everyone.filter(groups=group),
            "others": everyone.filter(is_active=True, identity=None).exclude(groups=group)[:500],
            "mapped": [theirs for theirs, ours in mapping if ours == name],
        }

    acts: forms.Acts = {"join": join, "leave": leave, "delete": delete}
    acts = {**acts, **forms.grant_acts(visit, group)}
    return forms.respond(visit, "access/group.html", acts, context)
