"""Adding and changing a webhook. A secret is in the answer to its POST, and never in a session."""

from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from console.http.pages.visit import Done, Visit, page
from console.notifications import deliveries, webhooks
from console.notifications.kinds import KINDS
from console.notifications.models import Webhook
from console.notifications.webhooks import Choices
from ledger.access.actors import May
from ledger.errors import Invalid, Refusal
from ledger.models import Agent


@page(form=True)
def new(visit: Visit) -> HttpResponse:
    visit.actor.require(May.ADMINISTER)
    if visit.request.method != "POST":
        return _form(visit, None, Choices(name=""))
    try:
        return _secret(visit, *webhooks.add(visit.actor, visit.field("url"), _typed(visit)))
    except Refusal as refusal:
        return _form(visit, None, _typed(visit), refusal)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    webhook = webhooks.get(visit.actor, id)
    if visit.field("action") == "rekey":
        return _secret(visit, *webhooks.rekey(visit.actor, id))
    if done := visit.submit(lambda: _act(visit, webhook)):
        return done
    saving = visit.field("action") == "save"
    return _form(visit, webhook, _typed(visit) if saving else Choices.of(webhook))


def _act(visit: Visit, webhook: Webhook) -> Done:
    match visit.field("action"):
        case "save":
            url = visit.field("url").strip() or None
            saved = webhooks.change(visit.actor, webhook.id, url, **vars(_typed(visit)))
            message = f"Webhook {saved.name} is saved."
        case "test":
            deliveries.test_webhook(visit.actor, webhook.id)
            message = f"A test message to {webhook.name} is queued."
        case "remove":
            webhooks.remove(visit.actor, webhook.id)
            message = f"Webhook {webhook.name} is removed."
        case _:
            raise Invalid("unknown_action", "Choose to save, test or remove the webhook.")
    return Done(message, reverse("notifications"))


def _typed(visit: Visit) -> Choices:
    def ticked(name: str) -> list[str] | None:
        return visit.request.POST.getlist(name) or None

    name, format, enabled = map(visit.field, ("name", "format", "enabled"))
    return Choices(name, format, ticked("agents"), ticked("kinds"), bool(enabled))


def _form(
    visit: Visit, webhook: Webhook | None, choices: Choices, refusal: Refusal | None = None
) -> HttpResponse:
    context = {
        "webhook": webhook,
        "choices": choices,
        "agents": Agent.objects.order_by("name").values_list("name", "name"),
        "kinds": [(kind.name, kind.label) for kind in KINDS.values()],
        **({"refusal": refusal} if refusal else {}),
    }
    return visit.show("notifications/webhook.html", context, refusal.status if refusal else 200)


def _secret(visit: Visit, webhook: Webhook, secret: str) -> HttpResponse:
    return visit.show("notifications/secret.html", {"webhook": webhook, "secret": secret})
