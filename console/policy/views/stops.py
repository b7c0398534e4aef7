"""The emergency stop. It has a page of its own, since operators do not see the policy."""

from uuid import UUID

from django.db.models import Exists, OuterRef
from django.http import HttpResponse

from approvals.policy import managing, wording
from approvals.stops import emergency
from console.http.pages import values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.format.events import SYSTEM
from ledger.models import Agent, Definition, Intent, Task


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    if done := page.submit(lambda: _act(page)):
        return done
    if not page.sees_anything:
        return page.render("no_role.html", {}, status=403)
    held = page.actor.visible(Task).filter(held_up=True, waiting_for="stop").count()
    return page.live("policy/stops.html", held, lambda: _describe(page.actor) | {"held": held})


def _act(page: PageRequest) -> Done:
    action, reason = page.field("action"), page.field("reason")
    if action == "engage":
        agent, tool = page.field("agent") or None, page.field("tool") or None
        emergency.engage(page.actor, reason, agent, tool)
        return Done(f"You stopped {wording.scope(agent, tool)}.", page.request.path)
    if action != "lift":
        raise Invalid("unknown_action", "Choose to engage a stop or to lift one.")
    try:
        id = UUID(page.field("stop"))
    except ValueError:
        raise Invalid("stop_required", "The form names no stop. Send it again from here.") from None
    emergency.lift(page.actor, id, reason)
    return Done("You lifted the stop.", page.request.path)


def _describe(actor: Actor) -> Context:
    found = emergency.visible(actor)
    names = history.who(stop.by for stop in found)
    agents = Agent.objects.order_by("name").values_list("name", flat=True)
    tools = Definition.objects.filter(kind="tool")
    if not actor.may(May.SEE):  # Other agents' tools are not theirs to know of.
        tools = tools.filter(Exists(actor.visible(Intent).filter(tool=OuterRef("name"))))
    return {
        "stops": [
            {
                "stop": stop,
                "who": names[stop.by],
                "reason": values.present(SYSTEM, "reason", managing.stop_reason(actor, stop)),
                "may_lift": not stop.diverged
                and (actor.may(May.STOP, stop.agent) if stop.agent else actor.may(May.STOP)),
            }
            for stop in found
        ],
        "agents": [name for name in agents if actor.may(May.STOP, name)],
        "tools": tools.order_by("name").values_list("name", flat=True).distinct(),
    }
