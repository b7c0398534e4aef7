"""Commands on accounts. Each prints only its link or token on standard output."""

import sys

from console.http import address
from ledger.access import accounts, grants, groups, passkeys, passwords, tokens, totp
from ledger.access.actors import COMMAND_LINE
from ledger.models import Account, Agent


def add(name: str, roles: list[str], agents: list[str], email: str, groups: list[str]) -> None:
    _print_link(accounts.add(COMMAND_LINE, name, roles, agents, email=email, groups=groups))
    _note_unpublished(agents)


def link(name: str) -> None:
    _print_link(accounts.find(name))


def grant(name: str, roles: list[str], agents: list[str]) -> None:
    grants.grant_each(COMMAND_LINE, account := accounts.find(name), roles, agents)
    _say_grants(account)
    _note_unpublished(agents)


def deactivate(name: str) -> None:
    accounts.deactivate(COMMAND_LINE, account := accounts.find(name))
    _say(f"{account} is deactivated, and its tokens are revoked.")


def reactivate(name: str) -> None:
    accounts.reactivate(COMMAND_LINE, account := accounts.find(name))
    _say(f"{account} is active again.")


def reset_totp(name: str) -> None:
    totp.reset(COMMAND_LINE, account := accounts.find(name))
    _say(f"{account} is signed out, and has no authenticator app now.")


def reset_passkeys(name: str) -> None:
    passkeys.reset(COMMAND_LINE, account := accounts.find(name))
    _say(f"{account} is signed out, and has no passkey now.")


def add_group(name: str, roles: list[str], agents: list[str]) -> None:
    _say_grants(groups.add(COMMAND_LINE, name, roles, agents))
    _note_unpublished(agents)


def token(name: str, label: str, days: int | None, person: str | None) -> None:
    user = None if person is None else accounts.find(person)
    print(tokens.add_token(COMMAND_LINE, accounts.find(name), label, days, user))


def _print_link(account: Account) -> None:
    path = passwords.password_link(COMMAND_LINE, account)
    _say(f"This link sets the password of {account}. It works once, for 3 days.")
    print(address.base_url() + path)


def _say_grants(holder: grants.Holder) -> None:
    _say(f"{holder} is {', '.join(map(str, grants.grants_of(holder)))}.")


def _note_unpublished(agents: list[str]) -> None:
    """A role may be granted ahead of its agent, so a misspelt name cannot be refused."""
    for agent in Agent.objects.filter(name__in=agents, definition=None):
        _say(f"No worker has published an agent {agent.name} yet. Check its spelling.")


def _say(words: str) -> None:
    print(words, file=sys.stderr)
