"""Events of the system chain about webhooks and mail. No fact or part has a URL or a secret."""

from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts

WebhookFormat = Literal["standard", "slack"]


class WebhookFacts(Facts, traits={"state"}):
    webhook: UUID


class WebhookSettings(WebhookFacts):
    format: WebhookFormat
    agents: tuple[str, ...] | None
    kinds: tuple[str, ...] | None
    enabled: bool
    summaries: bool = False
    url_tag: str | None = None


class WebhookAdded(WebhookSettings, type="webhook.added"):
    """A webhook was added. Null `agents` means all, and null `kinds` the usual ones.

    With `summaries`, its messages carry a call's summary. `url_tag` is a keyed hash of its URL.
    """


class WebhookChanged(WebhookSettings, type="webhook.changed"):
    """A webhook has these new settings."""

    new_url: bool


class WebhookRekeyed(WebhookFacts, type="webhook.rekeyed"):
    """A webhook got a new signing secret."""


class WebhookRemoved(WebhookFacts, type="webhook.removed"):
    """A webhook was removed."""


class MailChanged(Facts, type="mail.changed", traits={"state"}):
    """With `summaries`, mail about a call carries its summary."""

    summaries: bool
