"""People, services and their API tokens."""

from datetime import datetime
from typing import Literal
from uuid import uuid4

from django.contrib.auth.hashers import check_password
from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.functions import Lower
from django.utils.crypto import salted_hmac

from ledger.errors import Conflict


class Account(AbstractUser):
    """Events name an account by its id for ever, so one is deactivated and never deleted."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    identity = models.TextField(null=True, blank=True, unique=True)
    """The issuer and subject of an account that signs in through an identity provider."""
    generation = models.IntegerField(default=0)
    """Sessions and password links work only for as long as this stays the same."""

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="one_account_per_name")]

    @property
    def actor_id(self) -> str:
        return f"user:{self.id}"

    def require_active(self) -> None:
        if not Account.objects.filter(id=self.id, is_active=True).exists():
            raise Conflict("deactivated", f"{self} is deactivated. Reactivate it first.")

    def check_password(self, raw_password: str | None) -> bool:
        """Unlike Django's, this never upgrades the stored hash, since that needs an event."""
        return check_password(raw_password, self.password)

    def get_session_auth_hash(self) -> str:
        state = f"{self.password} {self.generation}"
        return salted_hmac("session", state, algorithm="sha256").hexdigest()


class Token(models.Model):
    """An API token. Only the hash of its secret is stored."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    account = models.ForeignKey(Account, models.PROTECT, related_name="tokens")
    hash = models.TextField(unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    label = models.TextField(default="")
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    def status_at(self, now: datetime) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= now else "active"
