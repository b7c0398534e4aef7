"""Compares accounts, tokens, second factors and sessions with what the system chain says."""

from collections.abc import Iterator

from allauth.mfa.models import Authenticator
from django.contrib.sessions.models import Session
from django.utils import timezone

from ledger.access import integrity, sessions, totp
from ledger.format.system_state import SystemState
from ledger.models import Account, Token


def differences(state: SystemState) -> Iterator[str]:
    """Call in a snapshot."""
    yield from _accounts(state)
    yield from _tokens(state)
    yield from _second_factors(state)
    yield from _sessions(state)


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
        if not totp.is_genuine(row, state):
            what = words.get(row.type, "second factor")
            yield f"the {what} of account {row.user} is not what the events say"
    for id, known in state.accounts.items():
        for type, digest in (("totp", known.app), ("recovery_codes", known.codes)):
            if digest is not None and (id, type) not in stored:
                yield f"the {words[type]} of account {known.name} is gone"


def _sessions(state: SystemState) -> Iterator[str]:
    for row in Session.objects.filter(expire_date__gt=timezone.now()).iterator():
        # Only its start, in case the row's key is somebody's cookie.
        session = f"the session {row.session_key[:8]!r}"
        if sessions.data_of(row) is None:
            yield f"{session} was added or altered without the keys"
        elif row.session_key in state.signed_out:
            yield f"{session} was put back after its owner signed out"
