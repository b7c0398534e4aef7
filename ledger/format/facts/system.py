"""Events of the system chain about definitions, accounts, credentials and roles."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts, StrictRecord

SignInMethod = Literal["password", "link", "oidc"]
SecondFactor = Literal["totp", "recovery_codes"]
SignInFault = Literal["password", "code", "throttled", "deactivated", "no_role", "provider"]


class LogCreated(Facts, type="log.created", traits={"heartbeat"}):
    key: str


class DefinitionPublished(Facts, type="definition.published", traits={"state"}):
    """If `current` is true, the agent's new tasks begin under this version from here on."""

    kind: Literal["agent", "tool"]
    name: str
    version: str
    current: bool = False


class NameAssigned(Facts, type="name.assigned"):
    """Who owns a tool's or an agent's name. Only `claimed` and `adopted` need no admin.

    An owner is identified by its `agents`, and by `marks`, which are hashes of its code. `others`
    lists the tools that were defined beside this one. For `renamed` and `separated` it names the
    old tool instead.
    """

    kind: Literal["agent", "tool"]
    name: str
    how: Literal[
        "claimed", "adopted", "shared", "handed_over", "released", "removed", "renamed", "separated"
    ]
    agents: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    module: str | None = None
    others: tuple[str, ...] = ()


class AccountFacts(Facts, traits={"state"}):
    account: UUID


class AccountCreated(AccountFacts, type="account.created", traits={"bundled"}):
    """Its parts are the name and, under single sign-on, the identity.

    `bound` is true if every event about the account's credentials has a digest of them.
    """

    bound: bool = False


class AccountDeactivated(AccountFacts, type="account.deactivated", traits={"roles"}):
    pass


class AccountReactivated(AccountFacts, type="account.reactivated", traits={"roles"}):
    pass


class EmailChanged(AccountFacts, type="email.changed"):
    pass


class PasswordLinkIssued(AccountFacts, type="password_link.issued"):
    pass


class PasswordSet(AccountFacts, type="password.set"):
    """`digest` is a keyed hash of the stored hash. `rehash` keeps the same password."""

    how: Literal["link", "setup", "change", "rehash"]
    digest: str | None = None


class TotpEnabled(AccountFacts, type="totp.enabled"):
    """Keyed digests of the stored secret of the app, and of the stored recovery codes."""

    app: str | None = None
    codes: str | None = None


class TotpRemoved(AccountFacts, type="totp.removed"):
    pass


class RecoveryCodesRenewed(AccountFacts, type="recovery_codes.renewed"):
    codes: str | None = None


class RecoveryCodeUsed(AccountFacts, type="recovery_code.used"):
    """`codes` is the digest of the stored codes, now that this one is marked as used."""

    codes: str


class SessionsEnded(AccountFacts, type="sessions.ended"):
    generation: int


class SignedOut(AccountFacts, type="session.ended"):
    """`session` is a keyed hash of the session's cookie. `until` is when it would expire."""

    session: str
    until: datetime


class AdoptedAccount(StrictRecord):
    account: UUID
    generation: int
    password: str | None
    app: str | None
    codes: str | None


class AdoptedToken(StrictRecord):
    token: UUID
    digest: str
    expires_at: datetime | None


class CredentialsAdopted(Facts, type="credentials.adopted", traits={"state"}):
    """Digests for credentials whose own events have none. A ledger has at most one such event."""

    accounts: tuple[AdoptedAccount, ...]
    tokens: tuple[AdoptedToken, ...]


class TotpRequirementSet(Facts, type="totp_requirement.set", traits={"state"}):
    required: bool


class SignInSucceeded(AccountFacts, type="sign_in.succeeded"):
    method: SignInMethod
    second_factor: SecondFactor | None


class SignInFailed(Facts, type="sign_in.failed"):
    """An unknown name is not recorded, since it may be a password typed in the wrong field."""

    account: UUID | None
    why: SignInFault


class GroupCreated(Facts, type="group.created"):
    """A group's name is its id, as in policy and votes."""

    group: str


class GroupDeleted(Facts, type="group.deleted", traits={"roles"}):
    """Its memberships and role grants are deleted too."""

    group: str


class MemberAdded(AccountFacts, type="member.added", traits={"roles"}):
    group: str


class MemberRemoved(AccountFacts, type="member.removed", traits={"roles"}):
    group: str


class LastAdminKept(AccountFacts, type="last_admin.kept"):
    """The identity provider dropped the last admin from this group, but the membership stays."""

    group: str


class RoleFacts(Facts, traits={"roles"}):
    """The holder is an account or a group. An `agent` of None means every agent."""

    account: UUID | None = None
    group: str | None = None
    role: str
    agent: str | None


class RoleGranted(RoleFacts, type="role.granted"):
    pass


class RoleRevoked(RoleFacts, type="role.revoked"):
    pass


class TokenCreated(AccountFacts, type="token.created"):
    """`person` is the account of whoever will use it, if that is not the token's own."""

    token: UUID
    expires_at: datetime | None = None
    digest: str | None = None
    person: UUID | None = None


class TokenRevoked(AccountFacts, type="token.revoked"):
    token: UUID
