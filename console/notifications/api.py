"""Webhooks, and the deliveries of mail and webhooks. All of it is for admins."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.http import HttpRequest

from console.http.api import lists
from console.http.api.inputs import Body
from console.http.api.lists import Page
from console.http.api.outputs import Created, Output, absolute
from console.http.api.routing import route
from console.notifications import deliveries, webhooks
from console.notifications.models import DeliveryStatus
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.format.facts import WebhookFormat


class Webhook(Output):
    id: UUID
    name: str
    host: str | None
    """The rest of the URL is never shown. Null if what is stored cannot be decrypted."""
    format: WebhookFormat
    agents: list[str] | None
    kinds: list[str] | None
    enabled: bool
    created_at: datetime


class WebhookWithSecret(Webhook):
    secret: str
    """What its messages are signed with. It is never shown again."""


class NewWebhook(Body):
    name: str
    url: str
    format: WebhookFormat = "standard"
    agents: list[str] | None = None
    """Null means every agent."""
    kinds: list[str] | None = None
    """Null means every kind."""
    enabled: bool = True


class WebhookChanges(NewWebhook):
    """A field that is left out stays as it is."""

    name: str = ""
    url: str = ""


class Delivery(Output):
    id: UUID
    """Also its `webhook-id` header, and the start of its Message-ID."""
    webhook: UUID | None
    account: UUID | None
    receiver_name: str
    kind: str
    title: str
    status: DeliveryStatus
    """It is `skipped` if by its turn the matter was settled, or no longer the receiver's."""
    attempts: int
    error: str | None
    """Why its latest try failed."""
    due_at: datetime | None
    tried_at: datetime | None
    created_at: datetime

    @classmethod
    def showing(cls, row: Any) -> Self:
        given = {"webhook": row.webhook_id, "account": row.account_id, "error": row.error or None}
        return cls(**{name: getattr(row, name) for name in {*cls.model_fields} - {*given}}, **given)


class DeliveryFilters(lists.Paging):
    status: DeliveryStatus | None = None
    webhook: UUID | None = None
    """Only those to this webhook."""


def list_webhooks(request: HttpRequest, actor: Actor, query: lists.Paging) -> Page[Webhook]:
    """List webhooks, by name"""
    rows, next = lists.page(request, webhooks.visible(actor), query, order=["name"])
    return Page[Webhook](results=[Webhook.model_validate(row) for row in rows], next=next)


def add_webhook(request: HttpRequest, actor: Actor, body: NewWebhook) -> Created[WebhookWithSecret]:
    """Add a webhook"""
    choices = webhooks.Choices(**body.model_dump(exclude={"url"}))
    answer = _with_secret(*webhooks.add(actor, body.url, choices))
    return Created(answer, absolute(request, f"{request.path}/{answer.id}"))


def get_webhook(actor: Actor, id: UUID) -> Webhook:
    """Get a webhook"""
    return Webhook.model_validate(webhooks.get(actor, id))


def change_webhook(actor: Actor, id: UUID, body: WebhookChanges) -> Webhook:
    """Change a webhook"""
    return Webhook.model_validate(webhooks.change(actor, id, **body.model_dump(exclude_unset=True)))


def remove_webhook(actor: Actor, id: UUID) -> Webhook:
    """Remove a webhook and its deliveries"""
    return Webhook.model_validate(webhooks.remove(actor, id))


def rekey_webhook(actor: Actor, id: UUID) -> WebhookWithSecret:
    """Replace a webhook's signing secret"""
    return _with_secret(*webhooks.rekey(actor, id))


def test_webhook(actor: Actor, id: UUID) -> Delivery:
    """Queue a test message to a webhook"""
    return Delivery.showing(deliveries.test_webhook(actor, id))


def test_mail(actor: Actor) -> Delivery:
    """Queue a test mail to this account"""
    return Delivery.showing(deliveries.test_mail(actor))


def list_deliveries(request: HttpRequest, actor: Actor, query: DeliveryFilters) -> Page[Delivery]:
    """List deliveries of mail and webhooks, newest first"""
    matching = deliveries.visible(actor)
    if query.status:
        matching = matching.filter(status=query.status)
    if query.webhook:
        matching = matching.filter(webhook=_known(actor, query.webhook))
    rows, next = lists.page(request, matching, query)
    return Page[Delivery](results=[Delivery.showing(row) for row in rows], next=next)


def get_delivery(actor: Actor, id: UUID) -> Delivery:
    """Get a delivery"""
    return Delivery.showing(deliveries.get(actor, id))


def retry_delivery(actor: Actor, id: UUID) -> Delivery:
    """Try a pending or failed delivery now"""
    return Delivery.showing(deliveries.retry(actor, id))


def _known(actor: Actor, webhook: UUID) -> UUID:
    if not webhooks.visible(actor).filter(id=webhook).exists():
        message = f'The parameter "webhook" cannot be {webhook}. There is no such webhook.'
        raise Invalid("invalid_parameter", message)
    return webhook


def _with_secret(webhook: object, secret: str) -> WebhookWithSecret:
    return WebhookWithSecret(**dict(Webhook.model_validate(webhook)), secret=secret)


urlpatterns = [
    route("webhooks", get=list_webhooks, post=add_webhook),
    route("webhooks/<id>", get=get_webhook, patch=change_webhook, delete=remove_webhook),
    route("webhooks/<id>/rekey", post=rekey_webhook),
    route("webhooks/<id>/test", post=test_webhook),
    route("mail/test", post=test_mail),
    route("deliveries", get=list_deliveries),
    route("deliveries/<id>", get=get_delivery),
    route("deliveries/<id>/retry", post=retry_delivery),
]
