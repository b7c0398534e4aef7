"""Events of the system chain."""

from typing import Literal
from uuid import UUID

from ledger.pure.facts.base import Facts


class LogCreated(Facts, type="log.created"):
    key: str


class DefinitionPublished(Facts, type="definition.published"):
    kind: Literal["agent", "tool"]
    name: str
    version: str


class AccountCreated(Facts, type="account.created"):
    account: UUID


class PasswordLinkIssued(Facts, type="password_link.issued"):
    account: UUID


class RoleGranted(Facts, type="role.granted"):
    account: UUID
    role: str
    agent: str | None


class TokenCreated(Facts, type="token.created"):
    account: UUID
    token: UUID
