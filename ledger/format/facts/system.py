"""Events of the system chain about definitions, accounts, credentials and roles."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts, StrictRecord

SignInMethod = Literal["password", "link", "oidc"]
SecondFactor = Literal["totp", "recovery_codes"]
SignInFault = Literal["password", "code", "throttled", "deactivated", "no_role", "provider"]


class LogCreated(Facts, type="log.created", traits={"heartbeat"}):
    """The ledger was made. `key` is its first verifier key."""

    key: str


class DefinitionPublished(Facts, type="definition.published", traits={"state"}):
    """A version of an agent or a tool was stored. If `current`, new tasks begin under it."""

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
    """An account was made. Its parts are the name and, under single sign-on, the identity.

    `bound` is true if every event about the account's credentials has a digest of them.
    """

    bound: bool = False


class AccountDeactivated(AccountFacts, type="account.deactivated", traits={"roles"}):
    """The account lost its access."""


class AccountReactivated(AccountFacts, type="account.reactivated", traits={"roles"}):
    """The account got its roles and groups back."""


class EmailChanged(AccountFacts, type="email.changed"):
    """The account's email address changed."""


class PasswordLinkIssued(AccountFacts, type="password_link.issued"):
    """A link was made that sets the account's password."""


class PasswordSet(AccountFacts, type="password.set"):
    """A password was set. `digest` is a keyed hash of the stored hash.

    `rehash` keeps the same password.
    """

    how: Literal["link", "setup", "change", "rehash"]
    digest: str | None = None


class TotpEnabled(AccountFacts, type="totp.enabled"):
    """An authenticator app was added. `app` and `codes` are keyed digests of the secrets."""

    app: str | None = None
    codes: str | None = None


class TotpRemoved(AccountFacts, type="totp.removed"):
    """The authenticator app was removed."""


class RecoveryCodesRenewed(AccountFacts, type="recovery_codes.renewed"):
    """The account got new recovery codes."""

    codes: str | None = None


class RecoveryCodeUsed(AccountFacts, type="recovery_code.used"):
    """A recovery code was spent. `codes` is the new digest of the stored codes."""

    codes: str


class SessionsEnded(AccountFacts, type="sessions.ended"):
    """All of the account's sessions ended, and so did its password link."""

    generation: int


class SignedOut(AccountFacts, type="session.ended"):
    """Someone signed out. `session` is a keyed hash of a cookie that would expire at `until`."""

    session: str
    until: datetime


class AdoptedAccount(StrictRecord):
    """Keyed digests of an account's password, authenticator app and recovery codes."""

    account: UUID
    generation: int
    password: str | None
    app: str | None
    codes: str | None


class AdoptedToken(StrictRecord):
    """A keyed digest of a token's secret."""

    token: UUID
    digest: str
    expires_at: datetime | None


class CredentialsAdopted(Facts, type="credentials.adopted", traits={"state"}):
    """Digests for credentials whose own events have none. A ledger has at most one such event."""

    accounts: tuple[AdoptedAccount, ...]
    tokens: tuple[AdoptedToken, ...]


class TotpRequirementSet(Facts, type="totp_requirement.set", traits={"state"}):
    """Whether every account must have an authenticator app."""

    required: bool


class SignInSucceeded(AccountFacts, type="sign_in.succeeded"):
    """Someone signed in. The part `address` is the client's."""

    method: SignInMethod
    second_factor: SecondFactor | None


class SignInFailed(Facts, type="sign_in.failed"):
    """A sign-in failed. An unknown name is not recorded, since it may be a password."""

    account: UUID | None
    why: SignInFault


class GroupCreated(Facts, type="group.created"):
    """A group was made. Its name is its id, as in policy and votes."""

    group: str


class GroupDeleted(Facts, type="group.deleted", traits={"roles"}):
    """A group was deleted, with its memberships and roles."""

    group: str


class MemberAdded(AccountFacts, type="member.added", traits={"roles"}):
    """The account joined the group."""

    group: str


class MemberRemoved(AccountFacts, type="member.removed", traits={"roles"}):
    """The account left the group."""

    group: str


class LastAdminKept(AccountFacts, type="last_admin.kept"):
    """The identity provider dropped the last admin from this group, but the membership stays."""

    group: str


class RoleFacts(Facts, traits={"roles"}):
    account: UUID | None = None
    group: str | None = None
    role: str
    agent: str | None


class RoleGranted(RoleFacts, type="role.granted"):
    """An `account` or a `group` got the role on `agent`, or on all agents if that is null."""


class RoleRevoked(RoleFacts, type="role.revoked"):
    """That grant ended."""


class TokenCreated(AccountFacts, type="token.created"):
    """An API token was made. `person` is whoever will use it, if not the account's owner."""

    token: UUID
    expires_at: datetime | None = None
    digest: str | None = None
    person: UUID | None = None


class TokenRevoked(AccountFacts, type="token.revoked"):
    """An API token was revoked."""

    token: UUID
