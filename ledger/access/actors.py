"""Who may do what. Every action takes an `Actor` and asks it, so no surface can skip the check."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeVar
from uuid import UUID

from django.contrib.auth.models import Permission
from django.db.models import Q, QuerySet

from ledger.errors import Conflict, Forbidden, not_found
from ledger.format.events import Damaged
from ledger.format.system_state import SystemState
from ledger.models import Account, Approval, Intent, Question, Task
from ledger.models.catalog import ROLES
from ledger.store import row_checks, system_chain
from ledger.store.queries import brief_tasks
from ledger.store.queries import roles as role_queries
from ledger.store.queries.brief_tasks import BriefTask
from ledger.store.row_checks import Ownership

R = TypeVar("R", Task, Intent, Approval, Question)

EVERY_AGENT = "*"


class May(Enum):
    """An ability: its wording, and the roles that have it."""

    SEE = "see tasks", ("viewer", "approver", "operator", "auditor", "admin")
    READ = "see payloads", ("approver", "operator", "auditor", "admin")
    START = "start tasks", ("operator", "admin", "service")
    SIGNAL = "signal tasks", ("operator", "admin", "service")
    REPORT = "run remote tasks", ("service",)
    CALL = "call the MCP tools", ("service",)
    OPERATE = "pause, resume, cancel, kill or fork tasks", ("operator", "admin")
    SCHEDULE = "manage schedules", ("operator", "admin")
    RECONCILE = "reconcile calls", ("operator", "admin")
    MATCH = "match statements and explain differences", ("operator", "auditor", "admin")
    STOP = "use the emergency stop", ("operator", "admin")
    SEE_POLICY = "see the policy", ("auditor", "admin")
    SEE_ROLES = "see who holds which role", ("auditor", "admin")
    APPROVE = "decide approvals", ("approver",)
    ANSWER = "answer questions", ("approver", "operator")
    JUDGE = "mark results right or wrong", ("approver", "operator", "admin", "service")
    AUDIT = "audit the ledger", ("auditor",)
    INSPECT = "see the system chain and its alarms", ("auditor", "admin")
    ADMINISTER = "manage accounts and policy", ("admin",)

    def __init__(self, wording: str, roles: tuple[str, ...]) -> None:
        self.wording, self.roles = wording, roles


_ONLY_PEOPLE = (May.APPROVE, May.RECONCILE, May.ANSWER)
_DESPITE_DAMAGE = (May.SEE, May.SEE_POLICY, May.SEE_ROLES, May.INSPECT, May.STOP)
"""All that any role may do while an event is lost, since that event may have revoked the role."""


@dataclass(frozen=True)
class Actor:
    """`id` is what events record. `grants` maps each role held to the agents it is held on."""

    id: str
    grants: Mapping[str, frozenset[str]] = field(default_factory=dict)
    groups: frozenset[str] = frozenset()
    lost: int | None = None
    """The number of an event of the system chain that cannot be read, if there is one."""
    token: UUID | None = None
    """The id of the API token with which it is acting, if it is."""
    system: SystemState | None = field(default=None, compare=False, repr=False)
    """The system chain as it was when that token was accepted, which saves reading it again."""

    @property
    def account(self) -> UUID | None:
        """The id of the account that is acting, if one is."""
        return UUID(self.id.removeprefix("user:")) if self.id.startswith("user:") else None

    def agents(self, ability: May) -> frozenset[str]:
        if ability in _ONLY_PEOPLE and "service" in self.grants:
            return frozenset()
        if self.lost and ability not in _DESPITE_DAMAGE:
            return frozenset()
        return frozenset().union(*(self.grants.get(role, ()) for role in ability.roles))

    def may(self, ability: May, agent: str = EVERY_AGENT) -> bool:
        return not self.agents(ability).isdisjoint((agent, EVERY_AGENT))

    def require(self, ability: May, agent: str = EVERY_AGENT) -> None:
        if self.may(ability, agent):
            return
        if ability in _ONLY_PEOPLE and "service" in self.grants:
            raise Forbidden("service_account", f"A service account can never {ability.wording}.")
        if self.lost and ability not in _DESPITE_DAMAGE:
            raise Conflict(
                "ledger_damaged",
                f"Event {self.lost} of the system chain cannot be read, and may have ended this "
                "account's access. Restore it from a backup. If that cannot be done, check the "
                "roles and tokens, and then an admin can run: counterfoil rebuild",
            )
        scope = "" if agent == EVERY_AGENT else f" of agent {agent}"
        raise Forbidden(
            "forbidden",
            f"This account may not {ability.wording}{scope}. "
            f"Ask an admin for the {' or '.join(ability.roles)} role.",
        )

    def readable(self) -> Q:
        """A filter for the tasks whose payloads it may read. `reads` applies the same rule.

        A service reads only the tasks that it started, and the remote tasks of its agents, since
        it may be the one to run those.
        """
        return (
            agent_filter(self.agents(May.READ))
            | Q(starter=self.id) & agent_filter(self.agents(May.START))
            | Q(remote=True) & agent_filter(self.agents(May.REPORT))
        )

    def may_read(self, task: Task) -> bool:
        return task.id in self.reads([task.id])

    def reads(self, tasks: Collection[UUID]) -> set[UUID]:
        """The tasks that it may read. Their first events decide, since a row could be altered."""
        if self.may(May.READ):
            return set(tasks)
        return {id for id, owner in row_checks.ownerships(tasks).items() if self._reads(owner)}

    def _reads(self, owner: Ownership) -> bool:
        return (
            self.may(May.READ, owner.agent)
            or (owner.starter == self.id and self.may(May.START, owner.agent))
            or (owner.remote and self.may(May.REPORT, owner.agent))
        )

    def visible(self, model: type[R]) -> QuerySet[R]:
        seen = agent_filter(self.agents(May.SEE))
        return model._default_manager.filter(seen | self.readable() if model is Task else seen)

    def get(self, model: type[R], id: UUID) -> R:
        """Fetch a visible row, and check against the events that it names the right owner."""
        row = self.visible(model).filter(id=id).first()
        if row is None:
            raise not_found(model.__name__.lower(), id)
        # The owner cannot matter to an actor whose roles are all on every agent.
        if "service" in self.grants or any(EVERY_AGENT not in on for on in self.grants.values()):
            _require_ownership(row)
        return row

    def get_brief(self, id: UUID) -> BriefTask:
        """Like `get` for a task, at a tenth of the cost, when a few of its columns are enough."""
        row = brief_tasks.get(id)
        owner = row and Ownership(row.agent, row.starter, row.remote)
        if not (row and owner and (self.may(May.SEE, row.agent) or self._reads(owner))):
            raise not_found("task", id)
        _require_ownership(row)
        return row


def _require_ownership(row: Task | BriefTask | Intent | Approval | Question) -> None:
    task = row.id if isinstance(row, Task | BriefTask) else row.task
    recorded = row_checks.ownerships([task]).get(task)
    if isinstance(row, Task | BriefTask):
        agrees = recorded == (row.agent, row.starter, row.remote)
    else:
        agrees = recorded is not None and recorded.agent == row.agent
    if not agrees:
        raise Damaged(task, None, "table", "its rows and its first event disagree on whose it is")


def agent_filter(agents: frozenset[str]) -> Q:
    return Q(agent__isnull=False) if EVERY_AGENT in agents else Q(agent__in=agents)


COMMAND_LINE = Actor("command", {"admin": frozenset([EVERY_AGENT])})
"""Commands act as an admin. Whoever can run them has the keys, and so full control already."""


def actor_for(account: Account) -> Actor:
    """The account's roles as they are now: its own and its groups', global and per agent."""
    stored = role_queries.of_account(account.id)
    return with_roles(stored, system_chain.current()) if stored else Actor(account.actor_id)


def everyone() -> list[Actor]:
    """Each active account that holds a role, in a fixed number of queries."""
    rows, state = role_queries.of_everyone(), system_chain.current()
    actors = (with_roles(stored, state) for stored in rows if stored.grants)
    return [actor for actor in actors if actor.grants]


def with_roles(stored: role_queries.StoredRoles, state: SystemState) -> Actor:
    """A role or a group counts only if both the tables and the system chain give it.

    The chain defeats a forged row. The tables keep a role revoked if that event has been lost.
    """
    id, recorded = stored.account, state.access
    if id in recorded.deactivated:
        return Actor(f"user:{id}")
    groups = frozenset(name for name in stored.groups if (name, id) in recorded.members)
    holders: list[UUID | str] = [id, *groups]
    held: dict[str, frozenset[str]] = {}
    for role, agent in stored.grants:
        if any((holder, role, agent) in recorded.grants for holder in holders):
            held[role] = held.get(role, frozenset()) | {agent or EVERY_AGENT}
    # The service role also forbids things, so deleting its row must not lift it.
    for holder, role, _ in recorded.grants:
        if role == "service" and (holder == id or (holder, id) in recorded.members):
            held.setdefault(role, frozenset())
    return Actor(f"user:{id}", held, groups, state.lost.seq if state.lost else None)


def roles() -> QuerySet[Permission]:
    """Each role is stored as a Django permission, which guardian can limit to one agent."""
    return Permission.objects.filter(content_type__app_label="ledger", codename__in=ROLES)
