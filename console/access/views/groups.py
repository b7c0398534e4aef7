"""An admin's list of groups, and the page of one."""

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse

from approvals import group_deletion
from console.access import forms
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import accounts, grants, groups


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    rows = groups.visible(page.actor).annotate(size=Count("user"))

    def add() -> Done:
        group = groups.add(page.actor, page.field("name").strip())
        return Done(f"The group {group} is made.", reverse("group", args=[group.name]))

    def context() -> Context:
        return {"rows": list(grants.grants_of_many(list(rows)).items())}

    return forms.respond(page, "access/groups.html", {"add": add}, context)


@page_view(form=True)
def detail(page: PageRequest, name: str) -> HttpResponse:
    actor = page.actor
    group = groups.find(actor, name)

    def join() -> str:
        groups.add_member(actor, group, account := accounts.find(page.field("name").strip()))
        return f"{account} is now in {group}."

    def leave() -> str:
        groups.remove_member(actor, group, account := accounts.find(page.field("name")))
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
    acts = {**acts, **forms.grant_acts(page, group)}
    return forms.respond(page, "access/group.html", acts, context)
