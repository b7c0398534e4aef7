"""A draft of the policy. It lives in the form, which names the version that it was begun from."""

import hashlib

from django.http import HttpResponse
from django.urls import reverse

from approvals.policy import managing, parsing, trials
from console.http.pages import listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.policy.views import listings
from ledger.access.actors import May
from ledger.errors import Conflict, Invalid, Refusal
from ledger.models import Intent

_CHANGES_LISTED = 200


@page_view(form=True)
def edit(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    latest = managing.versions(page.actor)[-1].number
    if page.request.method != "POST":
        start = _version(listing.parameters(page.request, "from").get("from", str(latest)))
        draft = {"draft": managing.dump(page.actor, start), "based_on": latest, "latest": latest}
        return page.render("policy/editor.html", draft)
    context: Context = {"draft": page.field("policy"), "based_on": page.field("based_on")}
    if done := page.submit(lambda: _act(page, context)):
        return done
    return page.render("policy/editor.html", context | {"latest": latest})


def _act(page: PageRequest, context: Context) -> Done | None:
    """Whatever it finds out goes into `context`, also when it is refused."""
    try:
        if upload := page.request.FILES.get("file"):
            context["draft"] = parsing.normalise(upload.read(parsing.MAX_BYTES + 1))
            context["uploaded"] = upload.name
        _examine(page, context)
        # A file is shown before it can be applied.
        return _apply(page, context) if page.field("action") == "apply" and not upload else None
    except Refusal as refusal:
        context["problem"], *faults = str(refusal).split("\n")
        context["faults"] = listings.quoting(faults, context["draft"])
        if refusal.code == "stale_policy":  # The page now shows what applying it would undo.
            context["based_on"] = context["compared_with"]
        raise


def _examine(page: PageRequest, context: Context) -> None:
    checked = managing.check(page.actor, parsing.not_empty(context["draft"]))
    latest = managing.versions(page.actor)[-1].number
    context["policy"], context["compared_with"] = checked.policy, latest
    context["previewed"] = hashlib.sha256(checked.source.encode()).hexdigest()
    context["warnings"] = listings.quoting(checked.warnings, checked.source)
    context["diff"] = listings.diff(managing.dump(page.actor, latest), checked.source)
    if page.field("action") == "try":
        context["trial"] = trial = trials.run(page.actor, checked.source)
        listed = trial.changes[::-1][:_CHANGES_LISTED]
        rows = Intent.objects.in_bulk([change.intent.id for change in listed])
        values.add_previews(page.actor, list(rows.values()))
        context["changes"] = [(change, rows[change.intent.id]) for change in listed]


def _apply(page: PageRequest, context: Context) -> Done:
    if page.field("previewed") not in ("", context["previewed"]):
        message = "The draft changed after it was checked, so it was not applied."
        raise Conflict("stale_preview", f"{message} Look at its changes below, then apply it.")
    applied = managing.apply(page.actor, context["draft"], _version(context["based_on"]))
    news = "is now in force" if applied.changed else "has this text already, so nothing changed"
    return Done(f"Version {applied.version} {news}.", reverse("policy"))


def _version(typed: str) -> int:
    if not (typed.isdecimal() and len(typed) < 10):
        message = f"{typed[:20]!r} is not the number of a version. Open the editor from Policy."
        raise Invalid("invalid_version", message)
    return int(typed)
