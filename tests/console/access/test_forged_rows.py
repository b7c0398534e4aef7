"""A row that was written without the keys grants nothing, and `verify` names it."""

import base64
import hashlib
import pickle
from datetime import timedelta
from uuid import uuid4

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.auth.hashers import make_password
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db import transaction
from django.test import override_settings
from guardian.shortcuts import assign_perm

from ledger.access import accounts, grants, groups, identities, passwords, sessions, tokens, totp
from ledger.access.actors import COMMAND_LINE, May, actor_for, everyone, roles
from ledger.errors import Conflict
from ledger.models import Account, Agent, Token
from ledger.store import clock, system_chain
from ledger.verify.access_rows import differences
from tests.console.access.support import PASSWORD, add_app, app_code, is_in, sign_in
from tests.support.api import Api
from tests.support.signed_in import visitor
from tests.support.tasks import account, group, join, tamper
from tests.support.waiting import unique

KEY = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
OTHER = "another long password 7"
COOKIE = "counterfoil_session"


@pytest.fixture(autouse=True)
def _rolled_back(quick_hashes, undone):
    undone()


def named(subject):
    return " ".join(str(found) for found in differences() if str(subject) in str(found))


def works(secret):
    return Api(secret).send("GET", "/me").status_code == 200


def put_back(row):
    """Write the row as it was when it was read."""
    row.save_base(raw=True)


def holding(cookie):
    client = visitor()
    client.cookies[COOKIE] = cookie
    return client


def with_code(member, code):
    client = sign_in(member)
    client.post("/accounts/login/code/", {"code": code})
    return client


def test_honest_changes_leave_nothing_to_name(member):
    accounts.set_email(COMMAND_LINE, member, "member@example.com")
    tokens.add_token(COMMAND_LINE, member, days=3)
    assert is_in(with_code(member, add_app(member, KEY)[0]))
    accounts.deactivate(COMMAND_LINE, member)
    accounts.reactivate(COMMAND_LINE, member)
    assert named(member) == ""


def test_an_inserted_token(member):
    hashed = hashlib.sha256(b"cft_forged").hexdigest()
    row = Token.objects.create(account=member, hash=hashed)
    assert not works("cft_forged") and "no event made it" in named(row.id)
    tokens.revoke_token(COMMAND_LINE, row.id)
    assert named(row.id) == ""


def test_a_token_moved_to_another_account(member):
    secret = tokens.add_token(COMMAND_LINE, member)
    id = tokens.with_secret(secret).id
    assert works(secret)
    tamper("UPDATE ledger_token SET account_id = %s WHERE id = %s", account("admin").id, id)
    assert not works(secret) and "the account of token" in named(id)


def test_a_token_given_another_secret(member):
    id = tokens.with_secret(tokens.add_token(COMMAND_LINE, member)).id
    hashed = hashlib.sha256(b"cft_forged").hexdigest()
    tamper("UPDATE ledger_token SET hash = %s WHERE id = %s", hashed, id)
    assert not works("cft_forged") and "the secret of token" in named(id)


def test_a_revoked_token_put_back(member):
    row = tokens.with_secret(secret := tokens.add_token(COMMAND_LINE, member))
    tokens.revoke_token(COMMAND_LINE, row.id)
    put_back(row)
    assert not works(secret) and "was revoked" in named(row.id)


def test_a_token_that_was_hidden_while_its_account_was_deactivated(member):
    row = tokens.with_secret(secret := tokens.add_token(COMMAND_LINE, member))
    tamper("DELETE FROM ledger_token WHERE id = %s", row.id)
    assert "is gone" in named(row.id)
    accounts.deactivate(COMMAND_LINE, member)
    accounts.reactivate(COMMAND_LINE, member)
    put_back(row)
    assert not works(secret)


def test_a_token_whose_expiry_was_removed(member, monkeypatch):
    id = tokens.with_secret(secret := tokens.add_token(COMMAND_LINE, member, days=1)).id
    tamper("UPDATE ledger_token SET expires_at = NULL WHERE id = %s", id)
    later = clock.now() + timedelta(days=2)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert not works(secret) and "the expiry of token" in named(id)


def test_a_password_copied_from_another_account(member):
    passwords.change(admin := account("admin"), OTHER)
    tamper("UPDATE ledger_account SET password = %s WHERE id = %s", member.password, admin.id)
    assert not is_in(sign_in(admin)) and "the password of" in named(admin)
    visitor().post(
        passwords.password_link(COMMAND_LINE, admin), {"password": OTHER, "again": OTHER}
    )
    assert is_in(sign_in(admin, OTHER)) and named(admin) == ""


def test_an_old_password_put_back_revives_neither_itself_nor_its_sessions(member):
    client, old = sign_in(member), Account.objects.get(id=member.id)
    passwords.change(member, OTHER)
    put_back(old)
    assert not is_in(client) and not is_in(sign_in(member))
    assert "the password of" in named(member)


def test_a_password_that_is_hashed_again_still_works(member):
    stronger = ["ScryptPasswordHasher", "MD5PasswordHasher"]
    hashers = [f"django.contrib.auth.hashers.{name}" for name in stronger]
    with override_settings(PASSWORD_HASHERS=hashers):
        assert is_in(sign_in(member)) and is_in(sign_in(member))
    assert Account.objects.get(id=member.id).password.startswith("scrypt") and not named(member)


def test_an_inserted_account():
    row = Account.objects.create(username=unique("intruder"), password=make_password(PASSWORD))
    row.user_permissions.add(roles().get(codename="admin"))
    assert not is_in(sign_in(row)) and not actor_for(row).grants
    assert "no event adds the account" in named(row)


def test_a_new_password_link_ends_the_old_one(member):
    old, new = (passwords.password_link(COMMAND_LINE, member) for _ in range(2))
    assert [visitor().get(link).status_code for link in (old, new)] == [404, 200]


def test_a_used_link_stays_used_when_the_row_is_put_back(member):
    link, before = passwords.password_link(COMMAND_LINE, member), Account.objects.get(id=member.id)
    assert visitor().post(link, {"password": OTHER, "again": OTHER}).status_code == 302
    put_back(before)
    assert visitor().get(link).status_code == 404


def test_the_first_admins_link_stays_spent_when_the_admins_are_hidden(no_admins):
    link = passwords.setup_link()
    tamper("UPDATE ledger_account SET is_active = false WHERE id = %s", account("admin").id)
    assert visitor().get(link).status_code == 404


def test_a_session_cannot_be_read_from_its_row_or_copied_to_another(member):
    cookie = sign_in(member).cookies[COOKIE].value
    row = Session.objects.get(session_key=sessions.row_key(cookie))
    assert is_in(holding(cookie)) and not is_in(holding(row.session_key))
    for key in (chosen := uuid4().hex, sessions.row_key(chosen)):
        Session.objects.create(pk=key, session_data=row.session_data, expire_date=row.expire_date)
        assert "without the keys" in named(key[:8])
    assert not is_in(holding(chosen))


def test_a_session_that_was_extended(member):
    client = sign_in(member)
    key = sessions.row_key(client.cookies[COOKIE].value)
    sql = "UPDATE django_session SET expire_date = expire_date + '1 year' WHERE session_key = %s"
    tamper(sql, key)
    assert not is_in(client) and "without the keys" in named(key[:8])


def test_a_session_put_back_after_signing_out(member):
    client = sign_in(member)
    row = Session.objects.get(pk=sessions.row_key(cookie := client.cookies[COOKIE].value))
    client.post("/accounts/logout/")
    put_back(row)
    assert not is_in(holding(cookie)) and "signed out" in named(row.pk[:8])


def test_sessions_stay_ended_when_their_generation_is_set_back(member):
    client = sign_in(member)
    accounts.deactivate(COMMAND_LINE, member)
    accounts.reactivate(COMMAND_LINE, member)
    tamper("UPDATE ledger_account SET generation = 0 WHERE id = %s", member.id)
    assert not is_in(client) and "generation of sessions" in named(member)


def test_a_deleted_app_is_still_asked_for_until_an_admin_removes_it(member):
    add_app(member, KEY)
    tamper("DELETE FROM mfa_authenticator WHERE user_id = %s", member.id)
    assert not is_in(sign_in(member)) and "authenticator app of" in named(member)
    totp.reset(COMMAND_LINE, member)
    assert is_in(sign_in(member)) and named(member) == ""


def test_an_app_and_codes_moved_from_another_account(member):
    add_app(member, KEY[::-1])
    codes = add_app(intruder := account("viewer"), KEY)
    tamper("DELETE FROM mfa_authenticator WHERE user_id = %s", member.id)
    tamper("UPDATE mfa_authenticator SET user_id = %s WHERE user_id = %s", member.id, intruder.id)
    assert not any(is_in(with_code(member, code)) for code in (app_code(KEY, 1), codes[0]))
    assert "authenticator app of" in named(member) and "recovery codes of" in named(member)


def test_an_added_app_does_not_meet_the_requirement(member):
    add_app(other := account("viewer"), KEY)
    client = sign_in(member)
    totp.require(COMMAND_LINE, True)
    tamper("UPDATE mfa_authenticator SET user_id = %s WHERE user_id = %s", member.id, other.id)
    assert client.get("/tasks/")["Location"] == "/security/totp/?next=/tasks/"


@pytest.mark.parametrize("how", ["used", "renewed"])
def test_old_recovery_codes_put_back(member, how):
    [code, other, *_] = add_app(member, KEY)
    rows = Authenticator.objects.filter(user=member, type="recovery_codes")
    before = rows.get().data
    if how == "used":
        assert is_in(with_code(member, code))
    else:
        renewal = {"action": "renew_codes", "code": app_code(KEY, 1)}
        assert with_code(member, other).post("/security/", renewal).status_code == 303
    rows.update(data=before)
    assert not is_in(with_code(member, code)) and "recovery codes of" in named(member)


def person(*member_of):
    name = unique("clerk")
    return identities.Identity("https://id.example.com", name, name, "", frozenset(member_of))


def test_an_identity_moved_to_another_account():
    team, admin = groups.add(COMMAND_LINE, unique("team"), ["viewer"]), account("admin")
    own, _ = identities.synchronise(identity := person(team.name))
    tamper("UPDATE ledger_account SET identity = NULL WHERE id = %s", own.id)
    tamper("UPDATE ledger_account SET identity = %s WHERE id = %s", identity.key, admin.id)
    with pytest.raises(Conflict, match="altered in the database"):
        identities.synchronise(identity)
    with pytest.raises(Conflict, match="altered in the database"):
        passwords.password_link(COMMAND_LINE, Account.objects.get(id=own.id))
    assert "single sign-on identity" in named(admin)


def test_a_membership_that_was_hidden_while_the_provider_took_it_away():
    team = groups.add(COMMAND_LINE, unique("team"), ["approver"])
    leaver, _ = identities.synchronise(identity := person(team.name))
    leaver.groups.clear()
    identities.synchronise(identities.Identity(**vars(identity) | {"groups": frozenset()}))
    leaver.groups.add(team)
    assert not actor_for(leaver).grants


def test_a_provider_accounts_token_expires_by_default():
    team = groups.add(COMMAND_LINE, unique("team"), ["viewer"])
    clerk, _ = identities.synchronise(person(team.name))
    for holder, days, lasts in (
        (clerk, None, 30),
        (clerk, 90, 90),
        (account("viewer"), None, None),
    ):
        expiry = tokens.with_secret(tokens.add_token(COMMAND_LINE, holder, days=days)).expires_at
        assert (expiry and round((expiry - clock.now()) / timedelta(days=1))) == lasts


def test_an_account_that_takes_anothers_name(member):
    name = (boss := account("viewer")).username
    tamper("UPDATE ledger_account SET username = %s WHERE id = %s", unique("away"), boss.id)
    tamper("UPDATE ledger_account SET username = %s WHERE id = %s", name, member.id)
    assert accounts.named(name) is None and "the name of" in named(member)
    with pytest.raises(Conflict, match="altered in the database"):
        grants.grant(COMMAND_LINE, Account.objects.get(id=member.id), "admin")


def test_a_deactivated_account_made_active(member):
    accounts.deactivate(COMMAND_LINE, member)
    tamper("UPDATE ledger_account SET is_active = true WHERE id = %s", member.id)
    assert not is_in(sign_in(member)) and not actor_for(member).grants
    assert "is deactivated" in named(member)


def test_a_superuser(member):
    tamper("UPDATE ledger_account SET is_superuser = true WHERE id = %s", member.id)
    assert sign_in(member).get("/accounts/").status_code == 403
    assert "superuser flag" in named(member)


@pytest.mark.parametrize("holder", ["account", "group"])
@pytest.mark.parametrize("agent", [None, "refunds", "*"])
def test_an_inserted_role(member, holder, agent):
    join(member, team := unique("team"))
    given_to = member if holder == "account" else group(team)
    scope = agent and Agent.objects.get_or_create(name=agent)[0]
    assign_perm(roles().get(codename="approver"), given_to, scope)
    listed = [actor for actor in everyone() if actor.account == member.id]
    assert [set(actor.grants) for actor in (actor_for(member), *listed)] == [{"viewer"}] * 2
    assert "is approver on" in named(given_to)


def test_a_role_that_was_hidden_can_still_be_revoked():
    approver = account("approver")
    approver.user_permissions.clear()
    grants.revoke(COMMAND_LINE, approver, "approver")
    approver.user_permissions.add(roles().get(codename="approver"))
    assert not actor_for(approver).grants


def test_an_inserted_membership(member):
    member.groups.add(team := groups.add(COMMAND_LINE, unique("team"), ["approver"]))
    actor = actor_for(member)
    assert not actor.groups and not actor.may(May.APPROVE)
    assert f"is in the group {team}" in named(member)


def test_a_service_whose_role_was_deleted_still_cannot_approve():
    service = account("service", "approver")
    service.user_permissions.remove(roles().get(codename="service"))
    assert not actor_for(service).may(May.APPROVE)


class _Touches:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_row_in_the_cache_is_not_unpickled(tmp_path):
    cache.set(key := unique("key"), [1.5])
    assert cache.get(key) == [1.5]
    forged = base64.b64encode(pickle.dumps(_Touches(tmp_path / "ran"))).decode()
    tamper("UPDATE console_cache SET value = %s WHERE cache_key = %s", forged, cache.make_key(key))
    assert cache.get(key) is None and not (tmp_path / "ran").exists()


def test_what_was_rolled_back_is_forgotten(member):
    with transaction.atomic():
        grants.grant(COMMAND_LINE, member, "admin")
        system_chain.forget()
        assert actor_for(member).may(May.ADMINISTER)
        transaction.set_rollback(True)
    member.user_permissions.add(roles().get(codename="admin"))
    assert not actor_for(member).may(May.ADMINISTER)
