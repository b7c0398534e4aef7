"""Who may do what. Every action takes an `Actor` and asks it, so no surface can skip the check."""

from collections.abc import Collection, Iterable, Mapping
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
from ledger.store.database import query

R = TypeVar("R", Task, Intent, Approval, Question)

EVERY_AGENT = "*"


class May(Enum):
    """An ability: its wording, and the roles that have it."""

    SEE = "see tasks", ("viewer", "approver", "operator", "auditor", "admin")
    READ = "see payloads", ("approver", "operator", "auditor", "admin")
    START = "start tasks", ("operator", "admin", "service")
    SIGNAL = "signal tasks", ("operator", "admin", "service")
    REPORT = "run remote tasks", ("service",)
    OPERATE = "pause, resume, cancel, kill or fork tasks", ("operator", "admin")
    SCHEDULE = "manage schedules", ("operator", "admin")
    RECONCILE = "reconcile calls", ("operator", "admin")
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
"""What is left to a role that a lost event may have revoked: looking into it, and stopping work."""


@dataclass(frozen=True)
class Actor:
    """`id` is what events record. `grants` maps each role held to the agents it is held on."""

    id: str
    grants: Mapping[str, frozenset[str]] = field(default_factory=dict)
    groups: frozenset[str] = frozenset()
    lost: int | None = None
    """The number of an event of the system chain that cannot be read, if there is one."""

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
                "roles and tokens, and run: counterfoil rebuild",
            )
        scope = "" if agent == EVERY_AGENT else f" of agent {agent}"
        raise Forbidden(
            "forbidden",
            f"This account may not {ability.wording}{scope}. "
            f"Ask an admin for the {' or '.join(ability.roles)} role.",
        )

    def readable(self) -> Q:
        """The tasks whose payloads it may read. `may_read` is the same rule, for one task.

        A service has no general view. On its agents it reads the tasks that it started, and the
        remote tasks, which it may be the one to run.
        """
        return (
            agent_filter(self.agents(May.READ))
            | Q(starter=self.id) & agent_filter(self.agents(May.START))
            | Q(remote=True) & agent_filter(self.agents(May.REPORT))
        )

    def may_read(self, task: Task) -> bool:
        return task.id in self.reads([task.id])

    def reads(self, tasks: Collection[UUID]) -> set[UUID]:
        """Those of the tasks that it may read, going by their first events and not their rows."""
        if self.may(May.READ):
            return set(tasks)
        return {
            id
            for id, (agent, starter, remote) in row_checks.ownerships(tasks).items()
            if self.may(May.READ, agent)
            or (starter == self.id and self.may(May.START, agent))
            or (remote and self.may(May.REPORT, agent))
        }

    def visible(self, model: type[R]) -> QuerySet[R]:
        seen = agent_filter(self.agents(May.SEE))
        return model._default_manager.filter(seen | self.readable() if model is Task else seen)

    def get(self, model: type[R], id: UUID) -> R:
        """The row, with the columns that decide who may act on it checked against the events."""
        row = self.visible(model).filter(id=id).first()
        if row is None:
            raise not_found(model.__name__.lower(), id)
        # Roles that are all held on every agent are the same whatever the row says.
        if "service" in self.grants or any(EVERY_AGENT not in on for on in self.grants.values()):
            _require_ownership(row)
        return row


def _require_ownership(row: Task | Intent | Approval | Question) -> None:
    task = row.id if isinstance(row, Task) else row.task
    said = row_checks.ownerships([task]).get(task)
    if isinstance(row, Task):
        holds = said == (row.agent, row.starter, row.remote)
    else:
        holds = said is not None and said.agent == row.agent
    if not holds:
        raise Damaged(task, None, "table", "its rows and its first event disagree on whose it is")


def agent_filter(agents: frozenset[str]) -> Q:
    return Q(agent__isnull=False) if EVERY_AGENT in agents else Q(agent__in=agents)


COMMAND_LINE = Actor("command", {"admin": frozenset([EVERY_AGENT])})
"""Whoever can run commands beside the keys already controls the installation."""


# Every request runs this, and the ORM took several times as long to build it as it takes to run.
_GRANTS = f"""
SELECT account, codename, agent FROM (
    SELECT account_id AS account, permission_id, '{EVERY_AGENT}' AS agent
      FROM ledger_account_user_permissions
    UNION ALL SELECT account_id, permission_id, '{EVERY_AGENT}' FROM auth_group_permissions
      JOIN ledger_account_groups USING (group_id)
    UNION ALL SELECT user_id, permission_id, object_pk FROM guardian_userobjectpermission
    UNION ALL SELECT account_id, permission_id, object_pk FROM guardian_groupobjectpermission
      JOIN ledger_account_groups USING (group_id)
) held
  JOIN auth_permission permission ON permission.id = permission_id
  JOIN django_content_type type ON type.id = content_type_id
 WHERE app_label = 'ledger' AND codename = ANY(%(roles)s)
"""
_HELD = f"""
SELECT id, ARRAY(SELECT ARRAY[codename, agent]::text[] FROM ({_GRANTS}) held WHERE account = a.id),
       ARRAY(SELECT name::text FROM auth_group JOIN ledger_account_groups member
                 ON auth_group.id = group_id WHERE member.account_id = a.id)
  FROM ledger_account a WHERE is_active"""


def actor_for(account: Account) -> Actor:
    """The account's roles as they are now: its own and its groups', global and per agent."""
    rows = query(f"{_HELD} AND id = %(id)s", {"id": account.id, "roles": list(ROLES)})
    return _actor(system_chain.current(), *rows[0]) if rows else Actor(account.actor_id)


def everyone() -> list[Actor]:
    """Each active account that holds a role, in a fixed number of queries."""
    rows, state = query(_HELD, {"roles": list(ROLES)}), system_chain.current()
    actors = (_actor(state, *row) for row in rows if row[1])
    return [actor for actor in actors if actor.grants]


def _actor(
    state: SystemState, id: UUID, grants: Iterable[list[str]], groups: Iterable[str]
) -> Actor:
    """A role or a group counts only if both the tables and the system chain give it."""
    if id in state.access.deactivated:
        return Actor(f"user:{id}")
    in_groups = frozenset(name for name in groups if (name, id) in state.access.members)
    holders: list[UUID | str] = [id, *in_groups]
    held: dict[str, frozenset[str]] = {}
    for role, agent in grants:
        scope = None if agent == EVERY_AGENT else agent
        if any((holder, role, scope) in state.access.grants for holder in holders):
            held[role] = held.get(role, frozenset()) | {agent}
    # The service role also forbids things, so deleting its row must not lift it.
    for holder, role, _ in state.access.grants:
        if role == "service" and (holder == id or (holder, id) in state.access.members):
            held.setdefault(role, frozenset())
    return Actor(f"user:{id}", held, in_groups, state.lost.seq if state.lost else None)


def roles() -> QuerySet[Permission]:
    return Permission.objects.filter(content_type__app_label="ledger", codename__in=ROLES)
