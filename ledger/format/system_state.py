"""The fold of the system chain: which accounts, credentials, roles and definitions are valid.

`ledger.store.system_chain` keeps it current.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from ledger.format import facts as f
from ledger.format import roles
from ledger.format.events import Event
from ledger.format.passkeys import Keys
from ledger.format.passkeys import apply as apply_to_passkeys
from ledger.format.records import Record, replace
from ledger.format.upstreams import UpstreamState, after_decision, after_listing

TYPES = frozenset(f.types_with("state", "roles"))
"""The events that change the state."""

WITH_TEXT = (f.AccountCreated, f.EmailChanged)
"""The events whose parts the state needs."""

UNBOUND = ""
"""The digest of a credential whose event has none. It matches no row."""


class AccountState(Record):
    """`password`, `app` and `codes` are keyed digests of what is stored, or None if unset."""

    name: str | None
    identity: str | None
    bound: bool
    email: str = ""
    generation: int = 0
    password: str | None = None
    app: str | None = None
    codes: str | None = None
    link: str | None = None
    """The hash of the event that issued the one password link that still works."""


class TokenState(Record):
    account: UUID
    digest: str
    expires_at: datetime | None
    issuer: str
    person: UUID | None


class Lost(Record):
    """An event that cannot be read, and so may have ended someone's access."""

    seq: int
    type: str | None = None
    """Known if its header is intact."""


@dataclass
class SystemState:
    seq: int = 0
    hash: str | None = None
    """`seq` and `hash` identify the last event that was applied."""
    lost: Lost | None = None
    access: roles.Access = field(default_factory=roles.Access)
    accounts: dict[UUID, AccountState] = field(default_factory=dict)
    tokens: dict[UUID, TokenState] = field(default_factory=dict)
    """The tokens that have not been revoked."""
    passkeys: Keys = field(default_factory=dict)
    signed_out: dict[str, datetime] = field(default_factory=dict)
    """Sessions that were ended by their owners, each until it would have expired anyway."""
    last_admin_grant: int = 0
    totp_required: bool = False
    adopted: bool = False
    definitions: set[str] = field(default_factory=set)
    agent_versions: dict[str, str] = field(default_factory=dict)
    """Each agent's current version. The first release recorded none."""
    schedules: dict[UUID, f.ScheduleSettings] = field(default_factory=dict)
    paused: set[UUID] = field(default_factory=set)
    ticks_from: dict[UUID, datetime] = field(default_factory=dict)
    """For each schedule, the time before which its ticks were skipped or never due."""
    webhooks: dict[UUID, f.WebhookSettings] = field(default_factory=dict)
    mail_summaries: bool = False
    upstreams: dict[str, UpstreamState] = field(default_factory=dict)

    def copy(self) -> "SystemState":
        """A copy that can be changed while other threads read the original."""
        new = SystemState(**{name: copy.copy(value) for name, value in vars(self).items()})
        new.access = roles.Access(*(set(held) for held in vars(self.access).values()))
        return new

    def apply(self, event: Event, texts: Mapping[str, str]) -> None:
        """`texts` has the parts of an event of `WITH_TEXT`, by name."""
        facts = event.facts
        self.access.apply(facts)
        match facts:
            case f.AccountCreated():
                self.accounts[facts.account] = AccountState(
                    name=texts.get("name"), identity=texts.get("identity"), bound=facts.bound
                )
            case f.PasskeyFacts():
                apply_to_passkeys(self.passkeys, event)
            case f.AccountFacts() if facts.account in self.accounts:
                self._apply_to_account(event, facts, texts)
            case f.CredentialsAdopted():
                self._adopt(facts)
            case f.RoleGranted(role="admin"):
                self.last_admin_grant = event.header.seq
            case f.TotpRequirementSet():
                self.totp_required = facts.required
            case f.DefinitionPublished():
                self.definitions.add(facts.version)
                if facts.current:
                    self.agent_versions[facts.name] = facts.version
            case f.ScheduleFacts():
                self._apply_to_schedule(facts)
            case f.WebhookSettings():
                self.webhooks[facts.webhook] = facts
            case f.MailChanged():
                self.mail_summaries = facts.summaries
            case f.WebhookRemoved():
                self.webhooks.pop(facts.webhook, None)
            case f.UpstreamListed():
                self.upstreams[facts.agent] = after_listing(self.upstreams.get(facts.agent), facts)
            case f.ToolClassified() if facts.agent in self.upstreams:
                self.upstreams[facts.agent] = after_decision(self.upstreams[facts.agent], facts)
            case f.TablesRebuilt() if facts.left:
                self.lost = None  # An admin ran the rebuild, and has been shown the damage.

    def lose(self, lost: Lost) -> None:
        self.lost = self.lost or lost
        if lost.type == f.TotpRequirementSet.TYPE:  # Damage must not lift the requirement.
            self.totp_required = True

    def _apply_to_account(
        self, event: Event, facts: f.AccountFacts, texts: Mapping[str, str]
    ) -> None:
        id, account = facts.account, self.accounts[facts.account]
        match facts:
            case f.EmailChanged():
                account = replace(account, email=texts.get("email", ""), link=None)
            case f.PasswordLinkIssued():
                account = replace(account, link=event.hash)
            case f.PasswordSet():
                account = replace(account, password=facts.digest or UNBOUND, link=None)
            case f.SignInSucceeded():
                account = replace(account, link=None)
            case f.SessionsEnded():
                account = replace(account, generation=facts.generation, link=None)
            case f.SignedOut():
                now = event.header.at
                self.signed_out = {s: until for s, until in self.signed_out.items() if until > now}
                self.signed_out[facts.session] = facts.until
            case f.TotpEnabled():
                account = replace(account, app=facts.app or UNBOUND, codes=facts.codes or UNBOUND)
            case f.RecoveryCodesRenewed() | f.RecoveryCodeUsed():
                account = replace(account, codes=facts.codes or UNBOUND)
            case f.TotpRemoved():
                account = replace(account, app=None, codes=None)
            case f.TokenCreated():
                self.tokens[facts.token] = TokenState(
                    account=id,
                    digest=facts.digest or UNBOUND,
                    expires_at=facts.expires_at,
                    issuer=event.header.actor,
                    person=facts.person,
                )
            case f.TokenRevoked():
                self.tokens.pop(facts.token, None)
            case f.AccountDeactivated():
                # This also ends a token that was not revoked because its row was missing then.
                self.tokens = {key: t for key, t in self.tokens.items() if t.account != id}
        self.accounts[id] = account

    def _apply_to_schedule(self, facts: f.ScheduleFacts) -> None:
        id = facts.schedule
        match facts:
            case f.ScheduleSettings():
                self.schedules[id] = facts
            case f.SchedulePaused():
                self.paused.add(id)
            case f.ScheduleResumed():
                self.paused.discard(id)
            case f.TicksSkipped():
                self.ticks_from[id] = facts.last + timedelta(seconds=1)
            case f.ScheduleRemoved():
                self.schedules.pop(id, None)
                self.ticks_from.pop(id, None)
        if isinstance(facts, f.ScheduleSettings | f.ScheduleResumed) and facts.first_tick:
            self.ticks_from[id] = facts.first_tick

    def _adopt(self, facts: f.CredentialsAdopted) -> None:
        self.adopted = True
        for adopted in facts.accounts:
            if account := self.accounts.get(adopted.account):
                self.accounts[adopted.account] = replace(
                    account,
                    generation=adopted.generation,
                    password=adopted.password or account.password,
                    app=adopted.app or account.app,
                    codes=adopted.codes or account.codes,
                )
        for token in facts.tokens:
            if known := self.tokens.get(token.token):
                bound = replace(known, digest=token.digest, expires_at=token.expires_at)
                self.tokens[token.token] = bound
