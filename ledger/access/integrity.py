"""Checks the rows of accounts and credentials against what the system chain records."""

import json
from typing import Any

from ledger.errors import CHECK_ADVICE, Conflict
from ledger.format.system_state import AccountState, SystemState
from ledger.models import Account, Token
from ledger.store import clock, keyfile, system_chain


def digest(stored: Any) -> str:
    """What an event records of a credential. It is keyed, so an export allows no guessing."""
    return keyfile.keys().mac("credential", json.dumps(stored, sort_keys=True).encode()).hex()


def recorded_account(row: Account, state: SystemState) -> AccountState | None:
    """The chain's record of the account. None if it has none, or its name or identity differs."""
    known = state.accounts.get(row.id)
    return known if known and (known.name, known.identity) == (row.username, row.identity) else None


def require_account(row: Account) -> AccountState:
    if known := recorded_account(row, system_chain.current()):
        return known
    raise Conflict(
        "account_altered",
        f"The account {row} was added or altered in the database, and not through Counterfoil. "
        f"Nothing was changed. {CHECK_ADVICE}",
    )


def may_sign_in(row: Account, state: SystemState) -> bool:
    """Whether the row is active and as recorded. Sessions sign its password and generation."""
    known = recorded_account(row, state)
    return (
        known is not None
        and row.id not in state.access.deactivated
        and row.generation == known.generation
        and password_digest(row) == known.password
    )


def password_digest(row: Account) -> str | None:
    return digest(row.password) if row.has_usable_password() else None


def token_is_valid(row: Token, state: SystemState) -> bool:
    known = state.tokens.get(row.id)
    return (
        known is not None
        and (known.account, known.digest) == (row.account_id, digest(row.hash))
        and (known.expires_at is None or clock.now() < known.expires_at)
    )


def email_is_recorded(row: Account) -> bool:
    known = system_chain.current().accounts.get(row.id)
    return known is not None and known.email == row.email
