"""The policy's versions, its editor, and the emergency stop.

The stop has a page of its own, because operators may engage it but may not see the policy.
"""

import hashlib

from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.urls import reverse

from approvals.policy import managing, parsing, trials, wording
from approvals.policy.controls import Stop
from approvals.stops import emergency
from console.http.pages import actors, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.policy import forms, listings
from ledger.access import accounts
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid, Refusal
from ledger.format.events import SYSTEM
from ledger.models import Agent, Definition, Intent, Task
from workers.health import observed_rules
from workers.health.figures import WINDOWS

_VERSIONS_LISTED = 20  # On each side of the one that is shown.
_CHANGES_LISTED = 200
_OUTCOMES = {"deny": "denied", "ask": "put to approvers", "allow": "allowed", "stop": "stopped"}


@page_view()
def version(page: PageRequest, number: int | None = None) -> HttpResponse:
    actor, versions = page.actor, managing.versions(page.actor)
    latest = versions[-1].number
    shown = latest if number is None else number
    window = page.read(forms.VersionPageQuery).get("window", observed_rules.USUAL_WINDOW)
    observed = observed_rules.summary(actor, window) if shown == latest else None

    def describe() -> Context:
        source = managing.dump(actor, shown)
        nearby = versions[max(shown - _VERSIONS_LISTED, 1) : shown + _VERSIONS_LISTED + 1]
        names = actors.names(each.by for each in nearby)
        applied = [(each, names[each.by]) for each in reversed(nearby) if each.by]
        warnings = managing.warnings_in_force(actor) if shown == latest else []
        return {
            "number": shown,
            "latest": latest,
            "applied": next((pair for pair in applied if pair[0].number == shown), None),
            "policy": parsing.parse(source),
            "source": listings.whole(source),
            "diff": listings.diff(managing.dump(actor, shown - 1), source) if shown > 1 else None,
            "warnings": listings.quoting(warnings, source),
            "history": applied,
            **(_describe_observed(actor, observed) if observed and observed.rules else {}),
        }

    return page.live("policy/version.html", (shown, len(versions), observed), describe)


def _describe_observed(actor: Actor, observed: observed_rules.ObservedRules) -> Context:
    examples = [observed_rules.examples(rule, observed.since) for rule in observed.rules]
    rows = actor.visible(Intent).in_bulk([c.facts.intent for calls in examples for c in calls])
    values.add_previews(actor, list(rows.values()))
    return {
        "window": observed.window,
        "windows": WINDOWS.values(),
        "observed": [
            (
                rule,
                [(rule.counts[e], words) for e, words in _OUTCOMES.items() if rule.counts[e]],
                [(call, rows[call.facts.intent]) for call in calls if call.facts.intent in rows],
            )
            for rule, calls in zip(observed.rules, examples, strict=True)
        ],
    }


@page_view()
def download(page: PageRequest, number: int) -> HttpResponse:
    saved_as = {"Content-Disposition": f'attachment; filename="policy-{number}.toml"'}
    return HttpResponse(managing.dump(page.actor, number), "application/toml", headers=saved_as)


@page_view(form=True)
def edit(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    latest = managing.versions(page.actor)[-1].number
    context: Context = {"latest": latest, "based_on": latest}
    if not page.is_post:
        start = page.read(forms.EditorQuery).get("from", latest)
        context["draft"] = managing.dump(page.actor, start)
    done = page.submit(lambda: _submit_draft(page, context))
    return done or page.render("policy/editor.html", context)


def _submit_draft(page: PageRequest, context: Context) -> Done | None:
    """Check, try or apply a draft. What is found goes into `context`, even if it is refused."""
    form = page.read(forms.DraftForm, page.request.FILES)
    context.update(draft=form["policy"], based_on=form["based_on"])
    try:
        if upload := form["file"]:
            context["draft"] = parsing.normalise(upload.read(parsing.MAX_BYTES + 1))
            context["uploaded"] = upload.name
        _examine(page, context)
        if page.action != "apply" or upload:  # A file is shown before it can be applied.
            return None
        if form["previewed"] not in ("", context["previewed"]):
            message = "The draft changed after it was checked, so it was not applied."
            raise Conflict("stale_preview", f"{message} Look at its changes below, then apply it.")
        based_on = page.read(forms.ApplyForm)["based_on"]
        applied = managing.apply(page.actor, context["draft"], based_on)
    except Refusal as refusal:
        context["problem"], *faults = str(refusal).split("\n")
        context["faults"] = listings.quoting(faults, context["draft"])
        if refusal.code == "stale_policy":  # The page shows the diff against the newer version.
            context["based_on"] = context["compared_with"]
        raise
    news = "is now in force" if applied.changed else "has this text already, so nothing changed"
    return Done(f"Version {applied.version} {news}.", reverse("policy"))


def _examine(page: PageRequest, context: Context) -> None:
    checked = managing.check(page.actor, parsing.not_empty(context["draft"]))
    latest = managing.versions(page.actor)[-1].number
    context["policy"], context["compared_with"] = checked.policy, latest
    context["previewed"] = hashlib.sha256(checked.source.encode()).hexdigest()
    context["warnings"] = listings.quoting(checked.warnings, checked.source)
    context["diff"] = listings.diff(managing.dump(page.actor, latest), checked.source)
    if page.action == "try":
        context["trial"] = trial = trials.run(page.actor, checked.source)
        listed = trial.changes[::-1][:_CHANGES_LISTED]
        rows = Intent.objects.in_bulk([change.intent.id for change in listed])
        values.add_previews(page.actor, list(rows.values()))
        context["changes"] = [(change, rows[change.intent.id]) for change in listed]


@page_view(form=True)
def stops(page: PageRequest) -> HttpResponse:
    if done := page.submit(lambda: _engage_or_lift(page)):
        return done
    if not page.sees_anything:
        return page.render("no_role.html", {}, status=403)
    held = page.actor.visible(Task).filter(held_up=True, waiting_for="stop").count()
    return page.live("policy/stops.html", held, lambda: _describe_stops(page) | {"held": held})


def _engage_or_lift(page: PageRequest) -> Done:
    match page.action:
        case "engage":
            form = page.read(forms.EngageForm)
            earlier = {stop.id for stop in emergency.visible(page.actor)}
            id = emergency.engage(page.actor, form["reason"], form["agent"], form["tool"])
            did = "had already stopped" if id in earlier else "stopped"
            scope = wording.scope(form["agent"], form["tool"])
            own = next((stop for stop in emergency.visible(page.actor) if stop.id == id), None)
            return _stop_done(page, f"You {did} {scope}.", own)
        case "lift":
            form = page.read(forms.LiftForm)
            stop = emergency.lift(page.actor, form["stop"], form["reason"])
            scope = wording.scope(stop.agent, stop.tool)
            if stop.rule:
                whose = f"the stop that rule {wording.name(stop.rule)} put"
            elif stop.by == page.actor.id:
                whose = "your stop"
            else:
                whose = f"the stop that {accounts.names([stop.by])[stop.by]} put"
            return _stop_done(page, f"You lifted {whose} on {scope}.", stop)
    raise Invalid("unknown_action", "Choose to engage a stop or to lift one.")


def _stop_done(page: PageRequest, news: str, stop: Stop | None) -> Done:
    others = len(emergency.overlapping(page.actor, stop)) if stop else 0
    return Done(f"{news} {wording.other_stops(others)}".strip(), page.request.path)


def _describe_stops(page: PageRequest) -> Context:
    actor = page.actor
    found = emergency.visible(actor)
    names = actors.names(stop.by for stop in found)
    agents = Agent.objects.exclude(definition=None).order_by("name").values_list("name", flat=True)
    tools = Definition.objects.filter(kind="tool")
    if not actor.may(May.SEE):  # Do not reveal the tools of agents that they cannot see.
        tools = tools.filter(Exists(actor.visible(Intent).filter(tool=OuterRef("name"))))
    every = [("", "Every agent")] if actor.may(May.STOP) else []
    choices: Context = {
        "agent": [*every, *(name for name in agents if actor.may(May.STOP, name))],
        "tool": tools.order_by("name").values_list("name", flat=True).distinct(),
    }
    return {
        "stops": [
            {
                "stop": stop,
                "form": page.form(forms.LiftForm, "lift", about={"stop": stop.id}),
                "who": names[stop.by],
                "others": wording.other_stops(len(emergency.overlapping(actor, stop))),
                "reason": values.present(SYSTEM, "reason", managing.stop_reason(actor, stop)),
                "may_lift": not stop.diverged
                and (actor.may(May.STOP, stop.agent) if stop.agent else actor.may(May.STOP)),
            }
            for stop in found
        ],
        "form": page.form(forms.EngageForm, "engage", choices=choices),
    }
