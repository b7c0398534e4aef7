"""People, services and their API tokens."""

from uuid import uuid4

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.functions import Lower


class Account(AbstractUser):
    """Events name an account by its id for ever, so one is deactivated and never deleted."""

    id = models.UUIDField(primary_key=True, default=uuid4)

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="one_account_per_name")]


class Token(models.Model):
    """Only the secret's hash is kept."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    account = models.ForeignKey(Account, models.PROTECT, related_name="tokens")
    hash = models.TextField(unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
