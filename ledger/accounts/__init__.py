"""Actions on accounts, groups, roles and tokens. Each is an event in the system chain."""

from ledger.accounts.directory import find, get, named, names
from ledger.accounts.grants import Grant, grant, grants_of, revoke
from ledger.accounts.lifecycle import add, deactivate, reactivate, set_email
from ledger.accounts.passwords import password_link, setup_link
from ledger.accounts.tokens import add_token, bearer_of, revoke_token

__all__ = [
    "Grant",
    "add",
    "add_token",
    "bearer_of",
    "deactivate",
    "find",
    "get",
    "grant",
    "grants_of",
    "named",
    "names",
    "password_link",
    "reactivate",
    "revoke",
    "revoke_token",
    "set_email",
    "setup_link",
]
