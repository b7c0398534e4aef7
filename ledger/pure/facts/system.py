"""Events of the system chain."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.pure.facts.base import Facts

SignInMethod = Literal["password", "link", "oidc"]
SecondFactor = Literal["totp", "recovery_codes"]
SignInFault = Literal["password", "code", "throttled", "deactivated", "no_role", "provider"]


class LogCreated(Facts, type="log.created"):
    key: str


class DefinitionPublished(Facts, type="definition.published"):
    kind: Literal["agent", "tool"]
    name: str
    version: str


class AccountFacts(Facts):
    account: UUID


class AccountCreated(AccountFacts, type="account.created"):
    """Its parts are the name and, under single sign-on, the identity."""


class AccountDeactivated(AccountFacts, type="account.deactivated"):
    pass


class AccountReactivated(AccountFacts, type="account.reactivated"):
    pass


class EmailChanged(AccountFacts, type="email.changed"):
    pass


class PasswordLinkIssued(AccountFacts, type="password_link.issued"):
    pass


class PasswordSet(AccountFacts, type="password.set"):
    how: Literal["link", "setup", "change"]


class TotpEnabled(AccountFacts, type="totp.enabled"):
    pass


class TotpRemoved(AccountFacts, type="totp.removed"):
    pass


class RecoveryCodesRenewed(AccountFacts, type="recovery_codes.renewed"):
    pass


class TotpRequirementSet(Facts, type="totp_requirement.set"):
    required: bool


class SignInSucceeded(AccountFacts, type="sign_in.succeeded"):
    method: SignInMethod
    second_factor: SecondFactor | None


class SignInFailed(Facts, type="sign_in.failed"):
    """A name that is no account's is not kept, since it may be a password in the wrong field."""

    account: UUID | None
    why: SignInFault


class GroupCreated(Facts, type="group.created"):
    """A group's name is its id, as in policy and votes."""

    group: str


class GroupDeleted(Facts, type="group.deleted"):
    """Its members and grants go with it."""

    group: str


class MemberAdded(AccountFacts, type="member.added"):
    group: str


class MemberRemoved(AccountFacts, type="member.removed"):
    group: str


class LastAdminKept(AccountFacts, type="last_admin.kept"):
    """The identity provider no longer lists the account in this group, but it stays."""

    group: str


class RoleFacts(Facts):
    """About an account or a group, on one agent or, with None, on all."""

    account: UUID | None = None
    group: str | None = None
    role: str
    agent: str | None


class RoleGranted(RoleFacts, type="role.granted"):
    pass


class RoleRevoked(RoleFacts, type="role.revoked"):
    pass


class TokenCreated(AccountFacts, type="token.created"):
    token: UUID
    expires_at: datetime | None = None


class TokenRevoked(AccountFacts, type="token.revoked"):
    token: UUID
