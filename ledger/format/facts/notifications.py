"""Events of the system chain about webhooks. None holds a URL or a secret, even as a part."""

from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts

WebhookFormat = Literal["standard", "slack"]


class WebhookFacts(Facts, traits={"state"}):
    webhook: UUID


class WebhookSettings(WebhookFacts):
    """None means every agent, or every kind. Its parts are its `name` and its `host`."""

    format: WebhookFormat
    agents: tuple[str, ...] | None
    kinds: tuple[str, ...] | None
    enabled: bool


class WebhookAdded(WebhookSettings, type="webhook.added"):
    pass


class WebhookChanged(WebhookSettings, type="webhook.changed"):
    new_url: bool


class WebhookRekeyed(WebhookFacts, type="webhook.rekeyed"):
    pass


class WebhookRemoved(WebhookFacts, type="webhook.removed"):
    pass
