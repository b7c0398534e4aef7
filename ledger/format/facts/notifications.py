"""Events of the system chain about webhooks and mail. No fact or part has a URL or a secret."""

from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts

WebhookFormat = Literal["standard", "slack"]


class WebhookFacts(Facts, traits={"state"}):
    webhook: UUID


class WebhookSettings(WebhookFacts):
    """None means every agent, or the usual kinds. Its parts are its `name` and its `host`.

    With `summaries`, its messages carry a call's summary. `url_tag` is a keyed hash of its URL.
    """

    format: WebhookFormat
    agents: tuple[str, ...] | None
    kinds: tuple[str, ...] | None
    enabled: bool
    summaries: bool = False
    url_tag: str | None = None


class WebhookAdded(WebhookSettings, type="webhook.added"):
    pass


class WebhookChanged(WebhookSettings, type="webhook.changed"):
    new_url: bool


class WebhookRekeyed(WebhookFacts, type="webhook.rekeyed"):
    pass


class WebhookRemoved(WebhookFacts, type="webhook.removed"):
    pass


class MailChanged(Facts, type="mail.changed", traits={"state"}):
    """With `summaries`, mail about a call carries its summary."""

    summaries: bool
