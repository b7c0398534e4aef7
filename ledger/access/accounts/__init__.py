"""Actions on accounts, groups, roles and tokens. Each is an event in the system chain."""

from ledger.access.accounts.directory import find, get, named, names
from ledger.access.accounts.grants import Grant, grant, grants_of, revoke
from ledger.access.accounts.lifecycle import add, deactivate, reactivate, set_email
from ledger.access.accounts.passwords import password_link, setup_link
from ledger.access.accounts.tokens import add_token, bearer_of, revoke_token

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
