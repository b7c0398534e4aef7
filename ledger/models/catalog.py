"""What workers have published about their code, so that the web server never loads it."""

import contextlib
import functools
import json
from typing import Any

from django.db import models

from counterfoil.hosting import version_of
from ledger.format.events import SYSTEM, Damaged

ROLES = ("viewer", "approver", "operator", "auditor", "admin", "service")


class Definition(models.Model):
    """One version of an agent's or a tool's schemas. The version is their hash."""

    version = models.TextField(primary_key=True)
    kind = models.TextField()
    name = models.TextField()
    text = models.TextField()
    """JSON, kept as text because jsonb would lose the order of the arguments."""

    @functools.cached_property
    def document(self) -> Any:
        """The parsed text, checked against the version, since it lists the secret arguments."""
        with contextlib.suppress(ValueError):
            if version_of(document := json.loads(self.text)) == self.version:
                return document
        raise Damaged(SYSTEM, None, "table", f"the definition of {self.name} was altered")


class Agent(models.Model):
    """Roles are this model's permissions: granted on the model for all agents, or on one row."""

    name = models.TextField(primary_key=True)
    definition = models.ForeignKey(Definition, models.PROTECT, null=True)
    # Copies from the definition, for queries.
    concurrency = models.IntegerField(null=True)
    topics = models.JSONField(default=list)
    tools = models.JSONField(default=dict)
    """Each tool's version, on the worker that last published the agent."""

    class Meta:
        default_permissions = ()
        permissions = [(role, role.capitalize()) for role in ROLES]
