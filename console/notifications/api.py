"""Webhooks, and the deliveries of mail and webhooks. All of it is for admins."""

from datetime import datetime
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body
from console.http.api.outputs import Output, created
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiRouter, ApiViewSet
from console.notifications import deliveries, models, summaries, webhooks
from console.notifications.models import DeliveryStatus
from ledger.access.actors import May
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
    summaries: bool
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
    """Null means every kind but `completed`."""
    enabled: bool = True
    summaries: bool = False
    """Whether a message about a call carries its one-line summary, which is a payload."""


class WebhookChanges(NewWebhook):
    """A field that is left out stays as it is."""

    name: str = ""
    url: str = ""


class MailSettings(Output):
    summaries: bool


class MailChanges(Body):
    summaries: bool
    """Whether mail about a call carries its one-line summary, which is a payload."""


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


class DeliveryQuery(PageQuery):
    status: DeliveryStatus | None = None
    webhook: UUID | None = None
    """Only those to this webhook."""


class WebhookViewSet(ApiViewSet):
    ordering = ["name"]

    @extend_schema("list_webhooks", responses=Page[Webhook])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List webhooks, by name"""
        rows = self.paginate_queryset(webhooks.visible(self.actor))
        return self.get_paginated_response([Webhook.model_validate(row) for row in rows])

    @extend_schema("add_webhook", responses=WebhookWithSecret)
    def create(self, request: Request, body: NewWebhook) -> Response:
        """Add a webhook"""
        choices = webhooks.Choices(**body.model_dump(exclude={"url"}))
        hook, secret = webhooks.add(self.actor, body.url, choices)
        answer = WebhookWithSecret.of(hook, secret=secret)
        return created(request, answer, f"{request.path}/{answer.id}")

    @extend_schema("get_webhook", responses=Webhook)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a webhook"""
        return Response(Webhook.model_validate(webhooks.get(self.actor, id)))

    @extend_schema("change_webhook", responses=Webhook)
    def partial_update(self, request: Request, id: UUID, body: WebhookChanges) -> Response:
        """Change a webhook"""
        changes = body.model_dump(exclude_unset=True)
        return Response(Webhook.model_validate(webhooks.change(self.actor, id, **changes)))

    @extend_schema("remove_webhook", responses={200: Webhook})
    def destroy(self, request: Request, id: UUID) -> Response:
        """Remove a webhook and its deliveries"""
        return Response(Webhook.model_validate(webhooks.remove(self.actor, id)))

    @extend_schema("rekey_webhook", responses=WebhookWithSecret)
    @action(["post"], detail=True)
    def rekey(self, request: Request, id: UUID) -> Response:
        """Replace a webhook's signing secret"""
        hook, secret = webhooks.rekey(self.actor, id)
        return Response(WebhookWithSecret.of(hook, secret=secret))

    @extend_schema("test_webhook", responses=Delivery)
    @action(["post"], detail=True)
    def test(self, request: Request, id: UUID) -> Response:
        """Queue a test message to a webhook"""
        return Response(_delivery(deliveries.test_webhook(self.actor, id)))


class MailViewSet(ApiViewSet):
    @extend_schema("get_mail_settings", responses=MailSettings)
    @action(detail=False, url_path="settings")
    def get_settings(self, request: Request) -> Response:
        """Get what mail carries"""
        self.actor.require(May.ADMINISTER)
        return Response(MailSettings(summaries=summaries.are_in_mail()))

    @extend_schema("change_mail_settings", responses=MailSettings)
    @get_settings.mapping.patch
    def change_settings(self, request: Request, body: MailChanges) -> Response:
        """Have mail carry calls' summaries, or leave them out"""
        summaries.set_in_mail(self.actor, body.summaries)
        return self.get_settings(request)

    @extend_schema("test_mail", responses=Delivery)
    @action(["post"], detail=False)
    def test(self, request: Request) -> Response:
        """Queue a test mail to this account"""
        return Response(_delivery(deliveries.test_mail(self.actor)))


class DeliveryViewSet(ApiViewSet):
    @extend_schema("list_deliveries", responses=Page[Delivery])
    def list(self, request: Request, query: DeliveryQuery) -> Response:
        """List deliveries of mail and webhooks, newest first"""
        matching = deliveries.visible(self.actor)
        if query.status:
            matching = matching.filter(status=query.status)
        if query.webhook:
            if not webhooks.visible(self.actor).filter(id=query.webhook).exists():
                wrong = f'The parameter "webhook" cannot be {query.webhook}.'
                raise Invalid("invalid_parameter", f"{wrong} There is no such webhook.")
            matching = matching.filter(webhook=query.webhook)
        rows = self.paginate_queryset(matching)
        return self.get_paginated_response([_delivery(row) for row in rows])

    @extend_schema("get_delivery", responses=Delivery)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a delivery"""
        return Response(_delivery(deliveries.get(self.actor, id)))

    @extend_schema("retry_delivery", responses=Delivery)
    @action(["post"], detail=True)
    def retry(self, request: Request, id: UUID) -> Response:
        """Try a pending or failed delivery now"""
        return Response(_delivery(deliveries.retry(self.actor, id)))


def _delivery(row: models.Delivery) -> Delivery:
    return Delivery.of(row, webhook=row.webhook_id, account=row.account_id, error=row.error or None)


router = ApiRouter()
router.register("webhooks", WebhookViewSet)
router.register("mail", MailViewSet)
router.register("deliveries", DeliveryViewSet)
