"""Who may do what. Every action takes an `Actor` and asks it, so no surface can skip the check."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar
from uuid import UUID

from django.contrib.auth.models import Permission
from django.db.models import Q, QuerySet

from ledger.database import query
from ledger.errors import Forbidden, not_found
from ledger.models import Account, Approval, Intent, Question, Task
from ledger.models.catalog import ROLES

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


@dataclass(frozen=True)
class Actor:
    """`id` is what events record. `grants` maps each role held to the agents it is held on."""

    id: str
    grants: Mapping[str, frozenset[str]] = field(default_factory=dict)
    groups: frozenset[str] = frozenset()

    @property
    def account(self) -> UUID | None:
        """The id of the account that is acting, if one is."""
        return UUID(self.id.removeprefix("user:")) if self.id.startswith("user:") else None

    def agents(self, ability: May) -> frozenset[str]:
        if ability in _ONLY_PEOPLE and "service" in self.grants:
            return frozenset()
        return frozenset().union(*(self.grants.get(role, ()) for role in ability.roles))

    def may(self, ability: May, agent: str = EVERY_AGENT) -> bool:
        return not self.agents(ability).isdisjoint((agent, EVERY_AGENT))

    def require(self, ability: May, agent: str = EVERY_AGENT) -> None:
        if self.may(ability, agent):
            return
        if ability in _ONLY_PEOPLE and "service" in self.grants:
            raise Forbidden("service_account", f"A service account can never {ability.wording}.")
        scope = "" if agent == EVERY_AGENT else f" of agent {agent}"
        raise Forbidden(
            "forbidden",
            f"This account may not {ability.wording}{scope}. "
            f"Ask an admin for the {' or '.join(ability.roles)} role.",
        )

    def may_read(self, task: Task) -> bool:
        """A service has no general view, but reads the tasks that it started or may run."""
        own = task.starter == self.id and self.may(May.START, task.agent)
        return (
            own
            or (task.remote and self.may(May.REPORT, task.agent))
            or self.may(May.READ, task.agent)
        )

    def visible(self, model: type[R]) -> QuerySet[R]:
        seen = among(self.agents(May.SEE))
        if model is Task:
            seen |= Q(starter=self.id) & among(self.agents(May.START))
            seen |= Q(remote=True) & among(self.agents(May.REPORT))
        return model._default_manager.filter(seen)

    def get(self, model: type[R], id: UUID) -> R:
        row = self.visible(model).filter(id=id).first()
        if row is None:
            raise not_found(model.__name__.lower(), id)
        return row


def among(agents: frozenset[str]) -> Q:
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


def actor_for(account: Account) -> Actor:
    """The account's roles as they are now: its own and its groups', global and per agent."""
    wanted = {"id": account.id, "roles": list(ROLES)}
    grants = query(f"{_GRANTS} AND account = %(id)s", wanted) if account.is_active else []
    return _actor(account.id, grants, account.groups.values_list("name", flat=True))


def everyone() -> list[Actor]:
    """Each active account that holds a role, in a fixed number of queries."""
    grants: defaultdict[UUID, list[tuple[Any, ...]]] = defaultdict(list)
    for grant in query(_GRANTS, {"roles": list(ROLES)}):
        grants[grant[0]].append(grant)
    groups = defaultdict(list)
    for id, name in Account.objects.filter(is_active=True).values_list("id", "groups__name"):
        groups[id].append(name)
    return [_actor(id, grants[id], filter(None, groups[id])) for id in groups.keys() & grants]


def _actor(account: UUID, grants: list[tuple[Any, ...]], groups: Iterable[str]) -> Actor:
    held: dict[str, frozenset[str]] = {}
    for _, role, agent in grants:
        held[role] = held.get(role, frozenset()) | {agent}
    return Actor(f"user:{account}", held, frozenset(groups))


def roles() -> QuerySet[Permission]:
    return Permission.objects.filter(content_type__app_label="ledger", codename__in=ROLES)
