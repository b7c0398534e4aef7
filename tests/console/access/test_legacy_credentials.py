"""Credentials whose events have no digests keep working, unless the chain shows them false."""

import hashlib
import secrets
from datetime import timedelta

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.auth.hashers import make_password
from django.contrib.sessions.models import Session
from django.test import override_settings

from ledger.access import encryption, grants, legacy_credentials, tokens
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Account, Token
from ledger.store import clock, reading, writer
from ledger.store.draft import text
from ledger.verify.access_rows import differences
from tests.console.access.support import PASSWORD, app_code, is_in, sign_in
from tests.support.api import Api
from tests.support.signed_in import visitor
from tests.support.waiting import unique

KEY = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"


@pytest.fixture(autouse=True)
def _rolled_back(quick_hashes, undone):
    undone()


def old_account(password=PASSWORD, identity=None):
    """As the first release stored one."""
    row = Account.objects.create(
        username=unique("old"), password=make_password(password), identity=identity
    )
    parts = {"name": text(row.username), "identity": text(identity)}
    writer.record(COMMAND_LINE.id, f.AccountCreated(account=row.id), **parts)
    if password:
        writer.record(row.actor_id, f.PasswordSet(account=row.id, how="link"))
    grants.grant(COMMAND_LINE, row, "viewer")
    return row


def old_token(owner, recorded=True):
    secret = f"cft_{secrets.token_urlsafe(32)}"
    row = Token.objects.create(account=owner, hash=hashlib.sha256(secret.encode()).hexdigest())
    if recorded:
        writer.record(COMMAND_LINE.id, f.TokenCreated(account=owner.id, token=row.id))
    return secret


def works(secret):
    return Api(secret).send("GET", "/me").status_code == 200


def old_session(owner):
    with override_settings(SESSION_ENGINE="django.contrib.sessions.backends.db"):
        (client := visitor()).force_login(owner)
    return client


def test_passwords_tokens_sessions_and_apps_keep_working():
    plain, careful = old_account(), old_account()
    secret, client = old_token(plain), old_session(plain)
    Authenticator.objects.create(
        user=careful, type="totp", data={"secret": encryption.encrypt(KEY)}
    )
    seed = {"seed": encryption.encrypt("a" * 80), "used_mask": 0}
    codes = Authenticator.objects.create(user=careful, type="recovery_codes", data=seed)
    [code, *_] = codes.wrap().get_unused_codes()
    writer.record(careful.actor_id, f.TotpEnabled(account=careful.id))
    legacy_credentials.bind_to_chain()
    assert works(secret) and is_in(client) and is_in(sign_in(plain))
    for second in (app_code(KEY), code):
        asked = sign_in(careful)
        assert not is_in(asked)
        asked.post("/accounts/login/code/", {"code": second})
        assert is_in(asked)
    assert not [d for d in differences() if str(plain) in str(d) or str(careful) in str(d)]


def test_tokens_that_the_chain_shows_false_are_not_adopted():
    owner, admin = old_account(), old_account()
    inserted, moved, revoked = old_token(admin, False), old_token(owner), old_token(owner)
    Token.objects.filter(id=tokens.with_secret(moved).id).update(account=admin)
    ended = f.TokenRevoked(account=owner.id, token=tokens.with_secret(revoked).id)
    writer.record(COMMAND_LINE.id, ended)
    legacy_credentials.bind_to_chain()
    assert not any(map(works, (inserted, moved, revoked)))


def test_passwords_and_sessions_that_were_planted_are_not_adopted():
    intruder, copied_to, unset, seen = (
        old_account(),
        old_account(),
        old_account(None),
        old_account(),
    )
    Account.objects.filter(id=copied_to.id).update(password=intruder.password)
    Account.objects.filter(id=unset.id).update(password=make_password(PASSWORD))
    client = old_session(seen)
    row = Session.objects.get(pk=client.cookies["counterfoil_session"].value)
    row.pk = client.cookies["counterfoil_session"] = secrets.token_hex(16)
    row.save()
    legacy_credentials.bind_to_chain()
    assert not any(map(is_in, (sign_in(copied_to), sign_in(unset), client)))


def test_it_happens_once():
    row = tokens.with_secret(secret := old_token(old_account()))
    Token.objects.filter(id=row.id).delete()
    legacy_credentials.bind_to_chain()
    row.save()
    legacy_credentials.bind_to_chain()
    assert not works(secret) and len(reading.system_events([f.CredentialsAdopted.TYPE])) == 1


def test_a_provider_accounts_endless_token_gets_thirty_days(monkeypatch):
    theirs = old_token(old_account(None, identity=f"https://id.example.com {unique('subject')}"))
    local = old_token(old_account())
    legacy_credentials.bind_to_chain()
    assert works(theirs) and tokens.with_secret(theirs).expires_at
    later = clock.now() + timedelta(days=31)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert [works(theirs), works(local)] == [False, True]
