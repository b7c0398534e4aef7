"""Adding and changing a webhook. A secret is in the answer to its POST, and never in a session."""

from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from console.http.pages.page import Done, PageRequest, page_view
from console.notifications import deliveries, webhooks
from console.notifications.kinds import KINDS
from console.notifications.models import Webhook
from console.notifications.webhooks import Choices
from ledger.access.actors import May
from ledger.errors import Invalid, Refusal
from ledger.models import Agent


@page_view(form=True)
def new(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    if page.request.method != "POST":
        return _form(page, None, Choices(name=""))
    try:
        return _secret(page, *webhooks.add(page.actor, page.field("url"), _typed(page)))
    except Refusal as refusal:
        return _form(page, None, _typed(page), refusal)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    webhook = webhooks.get(page.actor, id)
    if page.field("action") == "rekey":
        return _secret(page, *webhooks.rekey(page.actor, id))
    if done := page.submit(lambda: _act(page, webhook)):
        return done
    saving = page.field("action") == "save"
    return _form(page, webhook, _typed(page) if saving else Choices.of(webhook))


def _act(page: PageRequest, webhook: Webhook) -> Done:
    match page.field("action"):
        case "save":
            url = page.field("url").strip() or None
            saved = webhooks.change(page.actor, webhook.id, url, **vars(_typed(page)))
            message = f"Webhook {saved.name} is saved."
        case "test":
            deliveries.test_webhook(page.actor, webhook.id)
            message = f"A test message to {webhook.name} is queued."
        case "remove":
            webhooks.remove(page.actor, webhook.id)
            message = f"Webhook {webhook.name} is removed."
        case _:
            raise Invalid("unknown_action", "Choose to save, test or remove the webhook.")
    return Done(message, reverse("notifications"))


def _typed(page: PageRequest) -> Choices:
    def ticked(name: str) -> list[str] | None:
        return page.request.POST.getlist(name) or None

    name, format, enabled = map(page.field, ("name", "format", "enabled"))
    return Choices(name, format, ticked("agents"), ticked("kinds"), bool(enabled))


def _form(
    page: PageRequest, webhook: Webhook | None, choices: Choices, refusal: Refusal | None = None
) -> HttpResponse:
    context = {
        "webhook": webhook,
        "choices": choices,
        "agents": Agent.objects.order_by("name").values_list("name", "name"),
        "kinds": [(kind.name, kind.label) for kind in KINDS.values()],
        **({"refusal": refusal} if refusal else {}),
    }
    return page.render("notifications/webhook.html", context, refusal.status if refusal else 200)


def _secret(page: PageRequest, webhook: Webhook, secret: str) -> HttpResponse:
    return page.render("notifications/secret.html", {"webhook": webhook, "secret": secret})
