"""A draft of the policy. It lives in the form, which names the version that it was begun from."""

import hashlib

from django.http import HttpResponse
from django.urls import reverse

from approvals.policy import managing, parsing, trials
from console.http.pages import listing, values
from console.http.pages.visit import Context, Done, Visit, page
from console.policy.views import listings
from ledger.access.actors import May
from ledger.errors import Conflict, Invalid, Refusal
from ledger.models import Intent

_CHANGES_LISTED = 200


@page(form=True)
def edit(visit: Visit) -> HttpResponse:
    visit.actor.require(May.ADMINISTER)
    latest = managing.versions(visit.actor)[-1].number
    if visit.request.method != "POST":
        start = _version(listing.parameters(visit.request, "from").get("from", str(latest)))
        draft = {"draft": managing.dump(visit.actor, start), "based_on": latest, "latest": latest}
        return visit.show("policy/editor.html", draft)
    context: Context = {"draft": visit.field("policy"), "based_on": visit.field("based_on")}
    if done := visit.submit(lambda: _act(visit, context)):
        return done
    return visit.show("policy/editor.html", context | {"latest": latest})


def _act(visit: Visit, context: Context) -> Done | None:
    """Whatever it finds out goes into `context`, also when it is refused."""
    try:
        if upload := visit.request.FILES.get("file"):
            context["draft"] = parsing.normalise(upload.read(parsing.MAX_BYTES + 1))
            context["uploaded"] = upload.name
        _examine(visit, context)
        # A file is shown before it can be applied.
        return _apply(visit, context) if visit.field("action") == "apply" and not upload else None
    except Refusal as refusal:
        context["problem"], *faults = str(refusal).split("\n")
        context["faults"] = listings.quoting(faults, context["draft"])
        if refusal.code == "stale_policy":  # The page now shows what applying it would undo.
            context["based_on"] = context["compared_with"]
        raise


def _examine(visit: Visit, context: Context) -> None:
    checked = managing.check(visit.actor, parsing.not_empty(context["draft"]))
    latest = managing.versions(visit.actor)[-1].number
    context["policy"], context["compared_with"] = checked.policy, latest
    context["previewed"] = hashlib.sha256(checked.source.encode()).hexdigest()
    context["warnings"] = listings.quoting(checked.warnings, checked.source)
    context["diff"] = listings.diff(managing.dump(visit.actor, latest), checked.source)
    if visit.field("action") == "try":
        context["trial"] = trial = trials.run(visit.actor, checked.source)
        listed = trial.changes[::-1][:_CHANGES_LISTED]
        rows = Intent.objects.in_bulk([change.intent.id for change in listed])
        values.add_previews(visit.actor, list(rows.values()))
        context["changes"] = [(change, rows[change.intent.id]) for change in listed]


def _apply(visit: Visit, context: Context) -> Done:
    if visit.field("previewed") not in ("", context["previewed"]):
        message = "The draft changed after it was checked, so it was not applied."
        raise Conflict("stale_preview", f"{message} Look at its changes below, then apply it.")
    applied = managing.apply(visit.actor, context["draft"], _version(context["based_on"]))
    news = "is now in force" if applied.changed else "has this text already, so nothing changed"
    return Done(f"Version {applied.version} {news}.", reverse("policy"))


def _version(typed: str) -> int:
    if not (typed.isdecimal() and len(typed) < 10):
        message = f"{typed[:20]!r} is not the number of a version. Open the editor from Policy."
        raise Invalid("invalid_version", message)
    return int(typed)
