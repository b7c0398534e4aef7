"""Commands on accounts. Each prints only its link or token on standard output."""

import sys

from console import startup
from console.web import address
from ledger import accounts
from ledger.access import COMMAND_LINE
from ledger.models import Account


def add(name: str, roles: list[str], agents: list[str]) -> None:
    with startup.ledger():
        _print_link(accounts.add(COMMAND_LINE, name, roles, agents))


def link(name: str) -> None:
    with startup.ledger():
        _print_link(accounts.find(name))


def token(name: str) -> None:
    with startup.ledger():
        print(accounts.add_token(COMMAND_LINE, accounts.find(name)))


def _print_link(account: Account) -> None:
    path = accounts.password_link(COMMAND_LINE, account)
    print(f"This link sets the password of {account}. It works once, for 3 days.", file=sys.stderr)
    print(address.base_url() + path)
