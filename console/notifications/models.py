"""The outbox, the webhooks and the deliveries. These tables are not part of the audit record."""

import json
from typing import Literal, NamedTuple
from uuid import uuid4

from django.db import models
from django.db.models import Q

from console.notifications import addresses
from console.notifications.errors import Undelivered
from ledger.models import Account
from ledger.store import keyfile

DeliveryStatus = Literal["pending", "delivered", "failed", "skipped"]
ON_REQUEST = ("completed",)
"""A webhook gets these kinds only if it names them. They would flood a channel that people read."""


class Outbox(models.Model):
    """An event that has not been made into deliveries yet."""

    chain = models.UUIDField()
    seq = models.BigIntegerField()
    set_aside_until = models.DateTimeField(null=True)


class Endpoint(NamedTuple):
    url: str
    secret: str


class Webhook(models.Model):
    """Null `agents` means all of them. Null `kinds` means all but those in `ON_REQUEST`."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    name = models.TextField(unique=True)
    format = models.TextField()
    agents = models.JSONField(null=True)
    kinds = models.JSONField(null=True)
    enabled = models.BooleanField()
    summaries = models.BooleanField(default=False)
    created_at = models.DateTimeField()
    # The encrypted `Endpoint`. It is bound to the id, so it cannot be copied to another row.
    key = models.TextField()
    commitment = models.TextField()
    ciphertext = models.BinaryField()

    def endpoint(self) -> Endpoint:
        clear = keyfile.keys().decrypt(self.id, self.commitment, self.key, bytes(self.ciphertext))
        if clear is None:
            reason = "The webhook's stored URL has been altered. Remove it and add it again."
            raise Undelivered(reason, final=True)
        return Endpoint(*json.loads(clear))

    def set_endpoint(self, endpoint: Endpoint) -> None:
        keys = keyfile.keys()
        self.key = keys.current
        self.commitment, self.ciphertext = keys.encrypt(self.id, json.dumps(endpoint).encode())

    @property
    def host(self) -> str | None:
        """The only part of the URL that is ever shown, since the rest may be a secret."""
        try:
            return addresses.parse(self.endpoint().url).authority
        except Undelivered:
            return None

    @property
    def url_tag(self) -> str | None:
        try:
            return keyfile.keys().mac("webhook url", self.endpoint().url.encode()).hex()
        except Undelivered:
            return None

    def wants(self, kind: str, agent: str | None) -> bool:
        """A notice that has no agent goes only to webhooks that take every agent."""
        in_scope = self.agents is None or agent in self.agents
        is_chosen = kind not in ON_REQUEST if self.kinds is None else kind in self.kinds
        return self.enabled and in_scope and is_chosen


class Delivery(models.Model):
    """One notice for one receiver: a webhook, or an account's mailbox."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True)
    account = models.ForeignKey(Account, models.CASCADE, null=True, related_name="+")
    receiver = models.UUIDField()
    """The id of the webhook or of the account."""
    kind = models.TextField()
    chain = models.UUIDField(null=True)
    seq = models.BigIntegerField(null=True)
    title = models.TextField()
    path = models.TextField()
    status = models.TextField(default="pending")
    attempts = models.IntegerField(default=0)
    sending = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True)
    """When it is next tried. While `sending` is set, this is when the claim runs out."""
    tried_at = models.DateTimeField(null=True)
    error = models.TextField(default="")
    """Why the try at `tried_at` failed, if it did."""
    created_at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(name="delivery_newest", fields=["created_at", "id"]),
            models.Index(name="delivery_by_status", fields=["status", "created_at"]),
            models.Index(name="delivery_latest_try", fields=["receiver", "tried_at"]),
            models.Index(name="delivery_in_trouble", fields=["tried_at"], condition=~Q(error="")),
            models.Index(
                name="delivery_due", fields=["webhook", "due_at"], condition=Q(status="pending")
            ),
        ]

    @property
    def receiver_name(self) -> str:
        return self.webhook.name if self.webhook else str(self.account)
