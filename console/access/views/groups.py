"""An admin's list of groups, and the page of one."""

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse

from approvals import group_deletion
from console.access import forms
from console.access.views import panels
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import accounts, grants, groups


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    rows = groups.visible(page.actor).annotate(size=Count("user"))

    def act() -> Done | None:
        if page.action != "add":
            return None
        group = groups.add(page.actor, page.read(forms.NewGroupForm)["name"])
        return Done(f"The group {group} is made.", reverse("group", args=[group.name]))

    if redirect := panels.submit(page, act):
        return redirect
    held = grants.grants_of_many(list(rows))
    return page.render(
        "access/groups.html",
        {"rows": list(held.items()), "form": page.form(forms.NewGroupForm, "add")},
    )


@page_view(form=True)
def detail(page: PageRequest, name: str) -> HttpResponse:
    group = groups.find(page.actor, name)

    def act() -> str | Done | None:
        match page.action:
            case "join" | "leave":
                account = accounts.find(page.read(forms.MemberForm)["name"])
                return panels.change_membership(page, group, account)
            case "grant" | "revoke":
                return panels.change_grant(page, group)
            case "delete":
                group_deletion.delete(page.actor, name)
                return Done(f"The group {name} is deleted.", reverse("groups"))
        return None

    def seen() -> Context:
        members = list(group.user_set.values_list("id", flat=True))
        return {"id": group.id, "grants": list(grants.grants_of(group)), "members": members}

    if redirect := panels.submit_as_seen(page, f"Group {name}", seen, act):
        return redirect
    everyone = accounts.visible(page.actor)
    mapping = settings.OIDC.groups if settings.OIDC else ()
    others = everyone.filter(is_active=True, identity=None).exclude(groups=group)
    choices = {"name": others.values_list("username", flat=True)[:500]}
    context = panels.grants_panel(page, group) | {
        "group": group,
        "seen": seen(),
        "members": everyone.filter(groups=group),
        "form": page.form(forms.MemberForm, "join", choices=choices),
        "mapped": [theirs for theirs, ours in mapping if ours == name],
    }
    return page.render("access/group.html", context)
