"""Actions on webhooks. Each change is an event in the system chain, in the same commit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, get_args
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from approvals.policy.parsing import did_you_mean
from console.notifications import addresses, sender
from console.notifications.errors import Undelivered
from console.notifications.kinds import KINDS
from console.notifications.models import Endpoint, Webhook
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import facts as f
from ledger.models import Agent
from ledger.store import clock, writer
from ledger.store.draft import text

LONGEST_NAME = 100


@dataclass(frozen=True)
class Choices:
    """What an admin sets on a webhook. `Webhook` says what None means in `agents` or `kinds`."""

    name: str
    format: str = "standard"
    agents: Sequence[str] | None = None
    kinds: Sequence[str] | None = None
    enabled: bool = True
    summaries: bool = False

    @classmethod
    def of(cls, webhook: Webhook) -> "Choices":
        return cls(**{field.name: getattr(webhook, field.name) for field in fields(cls)})


def visible(actor: Actor) -> QuerySet[Webhook]:
    actor.require(May.ADMINISTER)
    return Webhook.objects.order_by("name")


def get(actor: Actor, id: UUID) -> Webhook:
    return _one(visible(actor), id)


def locked(actor: Actor, id: UUID) -> Webhook:
    return _one(visible(actor).select_for_update(no_key=True), id)


@transaction.atomic
def add(actor: Actor, url: str, choices: Choices) -> tuple[Webhook, str]:
    """Return the new webhook and its signing secret, which is never shown again."""
    actor.require(May.ADMINISTER)
    webhook, secret = Webhook(created_at=clock.now()), sender.new_secret()
    _change_endpoint(webhook, url=url, secret=secret)
    _save(webhook, choices)
    _record(actor, webhook, f.WebhookAdded)
    return webhook, secret


@transaction.atomic
def change(actor: Actor, id: UUID, url: str | None = None, **changes: Any) -> Webhook:
    """`changes` are fields of `Choices`. What is not given stays as it is."""
    webhook = locked(actor, id)
    before = Choices.of(webhook)
    if url is not None:
        _change_endpoint(webhook, url=url)
    _save(webhook, replace(before, **changes))
    if url is not None or Choices.of(webhook) != before:
        _record(actor, webhook, f.WebhookChanged, new_url=url is not None)
    return webhook


@transaction.atomic
def rekey(actor: Actor, id: UUID) -> tuple[Webhook, str]:
    """Replace the signing secret. The old one stops being used at once."""
    webhook, secret = locked(actor, id), sender.new_secret()
    _change_endpoint(webhook, secret=secret)
    webhook.save()
    writer.record(actor.id, f.WebhookRekeyed(webhook=id))
    return webhook, secret


@transaction.atomic
def remove(actor: Actor, id: UUID) -> Webhook:
    """Delete the webhook and its deliveries."""
    webhook = _one(visible(actor).select_for_update(), id)
    Webhook.objects.filter(id=id).delete()
    writer.record(actor.id, f.WebhookRemoved(webhook=id), name=text(webhook.name))
    return webhook


def _one(webhooks: QuerySet[Webhook], id: UUID) -> Webhook:
    if found := webhooks.filter(id=id).first():
        return found
    raise not_found("webhook", id)


def _change_endpoint(webhook: Webhook, *, url: str | None = None, secret: str = "") -> None:
    """Replace the URL or the secret, and keep whichever is not given."""
    try:
        if url is not None:
            url = url.strip()
            addresses.check_url(url, settings.WEBHOOK_NETWORKS)
        endpoint = Endpoint(url or webhook.endpoint().url, secret or webhook.endpoint().secret)
    except Undelivered as error:
        raise Invalid("invalid_url", str(error)) from None
    webhook.set_endpoint(endpoint)


def _save(webhook: Webhook, choices: Choices) -> None:
    name = choices.name.strip()
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        message = f"Give the webhook a name of up to {LONGEST_NAME} visible characters."
        raise Invalid("invalid_name", message)
    _check_names("format", [choices.format], get_args(f.WebhookFormat))
    webhook.name, webhook.format, webhook.enabled = name, choices.format, choices.enabled
    webhook.summaries = choices.summaries
    webhook.agents = _check_names(
        "agent", choices.agents, {*Agent.objects.values_list("pk", flat=True)}
    )
    webhook.kinds = _check_names("kind", choices.kinds, KINDS)
    try:
        with transaction.atomic():
            webhook.save()
    except IntegrityError:
        raise Conflict("webhook_exists", f"A webhook named {name} exists already.") from None


def _check_names(
    what: str, chosen: Sequence[str] | None, known: Collection[str]
) -> list[str] | None:
    """Refuse an empty list or an unknown name. Either would silently send nothing."""
    if chosen is None:
        return None
    if not chosen:
        raise Invalid("nothing_chosen", f"Choose at least one {what}, or every {what}.")
    for name in chosen:
        if name not in known:
            message = f"There is no {what} {name[:100]!r}{did_you_mean(name[:100], known)}"
            raise Invalid(f"unknown_{what}", message)
    return sorted(set(chosen))


def _record(actor: Actor, webhook: Webhook, event: type[f.WebhookSettings], **more: Any) -> None:
    recorded = "format", "agents", "kinds", "enabled", "summaries", "url_tag"
    chosen = {name: getattr(webhook, name) for name in recorded}
    facts = event(webhook=webhook.id, **chosen, **more)
    writer.record(actor.id, facts, name=text(webhook.name), host=text(webhook.host))
