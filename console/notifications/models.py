"""The outbox, the webhooks and the deliveries. These are working rows, no part of the record."""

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


class Outbox(models.Model):
    """An event that has not been made into deliveries yet."""

    chain = models.UUIDField()
    seq = models.BigIntegerField()
    set_aside_until = models.DateTimeField(null=True)


class Endpoint(NamedTuple):
    url: str
    secret: str


class Webhook(models.Model):
    """Null `agents` or `kinds` means all of them, including any that come later."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    name = models.TextField(unique=True)
    format = models.TextField()
    agents = models.JSONField(null=True)
    kinds = models.JSONField(null=True)
    enabled = models.BooleanField()
    created_at = models.DateTimeField()
    # Its `Endpoint`, encrypted for this id alone.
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
        """All that is ever shown of the URL."""
        try:
            return addresses.parse(self.endpoint().url).authority
        except Undelivered:
            return None

    def wants(self, kind: str, agent: str | None) -> bool:
        """What concerns no one agent goes only to a webhook for every agent."""
        in_scope = self.agents is None or agent in self.agents
        return self.enabled and in_scope and (self.kinds is None or kind in self.kinds)


class Delivery(models.Model):
    """One notice for one receiver: a webhook, or an account's mailbox."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True)
    account = models.ForeignKey(Account, models.CASCADE, null=True, related_name="+")
    receiver = models.UUIDField()
    """The id of whichever of the two it has."""
    kind = models.TextField()
    chain = models.UUIDField(null=True)
    seq = models.BigIntegerField(null=True)
    title = models.TextField()
    path = models.TextField()
    status = models.TextField(default="pending")
    attempts = models.IntegerField(default=0)
    sending = models.BooleanField(default=False)
    due_at = models.DateTimeField(null=True)
    """When it is next tried. While it is `sending`, that is if its watchdog never reports."""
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
