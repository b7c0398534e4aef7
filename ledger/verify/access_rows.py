"""Compares the rows that grant access or run code with what the system chain records.

Those are roles, accounts, tokens, second factors, sessions, definitions, schedules and webhooks.
"""

from collections.abc import Iterator, Mapping
from uuid import UUID

from allauth.mfa.models import Authenticator
from django.apps import apps
from django.contrib.auth.models import Group
from django.contrib.sessions.models import Session
from django.utils import timezone

from ledger.access import integrity, sessions, totp
from ledger.access.grants import RoleGrant, grants_of_many
from ledger.format import roles
from ledger.format.events import SYSTEM, Damaged
from ledger.format.system_state import SystemState
from ledger.models import Account, Agent, Definition, Token
from ledger.store import authorised, system_chain


def differences() -> Iterator[Damaged]:
    """Yield one finding for each difference. Call it in a snapshot."""
    state = system_chain.read_afresh()
    for check in (_roles, _accounts, _tokens, _second_factors, _sessions, _catalog):
        for detail in check(state):
            yield Damaged(SYSTEM, None, "unauthorised", detail)


def _roles(state: SystemState) -> Iterator[str]:
    """Compare the roles. An admin can fix a difference by granting or revoking that role."""
    people, groups = list(Account.objects.all()), list(Group.objects.all())
    grants: dict[UUID | str, list[RoleGrant]] = {a.id: g for a, g in grants_of_many(people).items()}
    grants |= {group.name: held for group, held in grants_of_many(groups).items()}
    stored = roles.Access(
        {(holder, g.role, g.agent) for holder, held in grants.items() for g in held},
        set(Account.groups.through.objects.values_list("group__name", "account")),
        {account.id for account in people if not account.is_active},
    )
    names: dict[object, str] = {account.id: account.username for account in people}
    in_tables, in_events = set(_statements(stored, names)), set(_statements(state.access, names))
    for statement in sorted(in_tables ^ in_events):
        which, other = ("tables", "events") if statement in in_tables else ("events", "tables")
        yield f"the {which} say that {statement}, and the {other} do not"


def _statements(access: roles.Access, names: dict[object, str]) -> Iterator[str]:
    for holder, role, agent in access.grants:
        who = f"the group {holder}" if isinstance(holder, str) else names.get(holder, holder)
        yield f"{who} is {role} on {agent or 'every agent'}"
    for group, account in access.members:
        yield f"{names.get(account, account)} is in the group {group}"
    for account in access.deactivated:
        yield f"{names.get(account, account)} is deactivated"


def _accounts(state: SystemState) -> Iterator[str]:
    rows = {row.id: row for row in Account.objects.order_by("username")}
    for id in state.accounts.keys() - rows.keys():
        yield f"the row of account {state.accounts[id].name} is gone"
    for row in rows.values():
        if (known := state.accounts.get(row.id)) is None:
            yield f"no event adds the account {row}"
            continue
        compared = {
            "name": (row.username, known.name),
            "single sign-on identity": (row.identity, known.identity),
            "email address": (row.email, known.email),
            "password": (integrity.password_digest(row), known.password),
            "generation of sessions": (row.generation, known.generation),
            "superuser flag": (row.is_superuser, False),
            "staff flag": (row.is_staff, False),
        }
        for what, (stored, recorded) in compared.items():
            if stored != recorded:
                yield f"the {what} of account {known.name} is not what the events say"


def _tokens(state: SystemState) -> Iterator[str]:
    rows = {row.id: row for row in Token.objects.select_related("account").order_by("id")}
    for id in state.tokens.keys() - rows.keys():
        owner = state.accounts[state.tokens[id].account]
        yield f"the row of token {id} of account {owner.name} is gone"
    for row in rows.values():
        token, known = f"token {row.id} of account {row.account}", state.tokens.get(row.id)
        if known is None:
            if not row.revoked_at:
                yield f"the {token} was revoked, or no event made it"
            continue
        compared = {
            "account": (row.account_id, known.account),
            "secret": (integrity.digest(row.hash), known.digest),
            "expiry": (row.expires_at, known.expires_at),
            "revocation": (row.revoked_at, None),
        }
        for what, (stored, recorded) in compared.items():
            if stored != recorded:
                yield f"the {what} of {token} is not what the events say"


def _second_factors(state: SystemState) -> Iterator[str]:
    words = {"totp": "authenticator app", "recovery_codes": "set of recovery codes"}
    stored = set()
    for row in Authenticator.objects.select_related("user").order_by("id"):
        stored.add((row.user_id, row.type))
        if not totp.is_recorded(row, state):
            what = words.get(row.type, "second factor")
            yield f"the {what} of account {row.user} is not what the events say"
    for id, known in state.accounts.items():
        for type, digest in (("totp", known.app), ("recovery_codes", known.codes)):
            if digest is not None and (id, type) not in stored:
                yield f"the {words[type]} of account {known.name} is gone"


def _sessions(state: SystemState) -> Iterator[str]:
    for row in Session.objects.filter(expire_date__gt=timezone.now()).iterator():
        # Show only the start of the key, in case it is somebody's cookie.
        session = f"the session {row.session_key[:8]!r}"
        if sessions.data_of(row) is None:
            yield f"{session} was added or altered without the keys"
        elif row.session_key in state.signed_out:
            yield f"{session} was put back after its owner signed out"


def _catalog(state: SystemState) -> Iterator[str]:
    valid, stored = {}, set()
    for row in Definition.objects.order_by("name"):
        stored.add(row.version)
        if authorised.definition(row, state):
            valid[row.version] = row
        else:
            yield f"no event publishes the definition {row.version} of {row.name} as it is stored"
    for version in sorted(state.definitions - stored):
        yield f"the row of definition {version} is gone"
    for agent in Agent.objects.order_by("name"):
        if (definition := valid.get(agent.definition_id or "")) is None:
            continue
        declared = definition.document
        copies = (agent.name, agent.topics, agent.concurrency)
        own = (definition.name, declared.get("topics"), declared.get("concurrency"))
        if state.agent_versions.get(agent.name, definition.version) != definition.version:
            yield f"the row of agent {agent.name} does not point to its current definition"
        elif definition.kind != "agent" or copies not in (own, (definition.name, [], None)):
            yield f"the row of agent {agent.name} is not what its definition says"

    # These two models belong to packages above this one, which it may not import.
    schedules = apps.get_model("workers", "Schedule").objects.order_by("name")
    for schedule in schedules:
        if not authorised.schedule(schedule, state):
            yield f"the schedule {schedule.name} of {schedule.agent} is not what the events say"
    yield from _gone("schedule", state.schedules, {schedule.id for schedule in schedules})
    webhooks = apps.get_model("notifications", "Webhook").objects.order_by("name")
    for webhook in webhooks:
        if not authorised.webhook(webhook, state):
            yield f"the webhook {webhook.name} is not what the events say"
    yield from _gone("webhook", state.webhooks, {webhook.id for webhook in webhooks})


def _gone(kind: str, recorded: Mapping[UUID, object], stored: set[UUID]) -> Iterator[str]:
    return (f"the row of {kind} {id} is gone" for id in recorded if id not in stored)
