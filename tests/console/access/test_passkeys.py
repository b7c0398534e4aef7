"""Adding and removing passkeys, and the exceptions that auditors are shown."""

import dataclasses
from datetime import UTC, datetime

import pytest
from django.test import Client

from console.testing.passkeys import SoftwarePasskey
from ledger.access import passkeys, passwords, tokens
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.access.webauthn import Answer
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.format.records import replace
from ledger.store import clock, reading, system_chain, writer
from tests.support.api import Api
from tests.support.signed_in import hidden, section, signed_in, words
from tests.support.tasks import account, actor
from workers.register import signing

pytestmark = pytest.mark.usefixtures("ledger")
EVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def exceptions(person):
    return [key for key in signing.unvouched({}, EVER) if key.account == person.account]


def latest_enrolment():
    return reading.latest_system_events("passkey.enrolled", None, 1)[0].facts


def test_a_first_key_is_an_exception_that_names_whose_link_was_used():
    owner, admin, other = account("approver"), account("admin"), actor("admin")
    *_, token, _ = passwords.password_link(actor_for(admin), owner).split("/")
    passwords.set_by_link(owner.id, token, "a long enough password")
    passwords.password_link(other, owner)  # Nobody uses this one.
    before, person = clock.now(), actor_for(owner)
    SoftwarePasskey().enrol(person)
    [found] = exceptions(person)
    [key] = passkeys.of(person.id)
    assert [(way.kind, way.by) for way in key.ways_in] == [("password_link", admin.actor_id)]
    assert f"enrolled for {owner}" in found.detail
    assert f"a password link made by {admin}" in found.detail
    assert signing.unvouched({}, (found.at, EVER[1])) == [found]
    assert found not in signing.unvouched({}, (before, found.at))


def test_a_further_key_needs_an_existing_one_to_vouch_for_that_very_key():
    person, stranger = actor("approver"), SoftwarePasskey().enrol(actor("approver"))
    first, second = SoftwarePasskey().enrol(person), SoftwarePasskey()
    with pytest.raises(Forbidden, match="must be signed with your passkey"):
        second.enrol(person)
    for voucher in (second, stranger):
        with pytest.raises(Forbidden, match="not one of this account's"):
            second.enrol(person, voucher)
    for_another = first.sign(passkeys.voucher_challenge(person, SoftwarePasskey().create(person)))
    with pytest.raises(Forbidden, match="something else"):
        passkeys.enrol(person, second.create(person), voucher=for_another)
    second.enrol(person, first)
    assert [key.vouched for key in passkeys.of(person.id)] == [False, True]
    assert len(exceptions(person)) == 1
    system_chain.forget()
    assert system_chain.current().passkeys == system_chain.read_afresh().passkeys


def test_removing_a_key_takes_a_key_and_it_never_comes_back():
    person = actor("approver")
    first = SoftwarePasskey().enrol(person)
    second = SoftwarePasskey().enrol(person, first)
    enrolment, (kept, gone) = latest_enrolment(), passkeys.of(person.id)
    for wrong in (None, first.sign(passkeys.removal_challenge(person.id, kept.fingerprint))):
        with pytest.raises(Forbidden):
            passkeys.remove(person, gone.fingerprint, wrong)
    signed = first.sign(passkeys.removal_challenge(person.id, gone.fingerprint))
    passkeys.remove(person, gone.fingerprint, signed)
    with pytest.raises(Conflict, match="added before"):
        second.enrol(person, first)
    writer.record(person.id, enrolment)
    assert passkeys.of(person.id) == [kept]


def test_a_key_that_is_written_with_anothers_voucher_is_an_exception():
    person = actor("approver")
    SoftwarePasskey().enrol(person, SoftwarePasskey().enrol(person))
    vouched = latest_enrolment()
    SoftwarePasskey().enrol(actor("approver"))
    writer.record(person.id, replace(vouched, public_key=latest_enrolment().public_key))
    assert [key.vouched for key in passkeys.of(person.id)] == [False, True, False]
    assert "way in was not recorded" in exceptions(person)[-1].detail


@pytest.mark.parametrize("how", ["page", "api", "command"])
def test_after_a_loss_the_next_key_names_who_removed_the_others(commands, how):
    owner, admin, api = signed_in("approver"), signed_in("admin"), Api.holding("admin")
    person, path = actor_for(owner.account), f"/accounts/{owner.account.id}"
    SoftwarePasskey().enrol(person)
    assert api.get(path)["can_sign"]
    if how == "page":
        shown = admin.get(f"{path}/")
        assert "no earlier key vouched" in section(shown, "passkeys")
        admin.post(f"{path}/", {"action": "reset_passkeys", "seen": hidden(shown, "seen")})
    elif how == "api":
        api.post(f"{path}/reset-passkeys")
    else:
        assert commands.run("user", "reset-passkeys", owner.account.username).returncode == 0
    assert not api.get(path)["can_sign"]
    assert owner.get("/security/").status_code == 302
    SoftwarePasskey().enrol(person)
    by = {"page": admin.account, "api": api.account, "command": "the command line"}[how]
    assert f"the removal of an earlier passkey by {by}" in exceptions(person)[1].detail


def test_only_a_signed_in_person_can_enrol_and_only_a_sound_key():
    person, key = actor("approver"), SoftwarePasskey()
    made = key.create(person)
    for other in (
        COMMAND_LINE,
        dataclasses.replace(person, token=person.account),
        actor("service"),
    ):
        with pytest.raises(Forbidden, match="Only a person"):
            passkeys.enrol(other, made)
    key.flags = 0x01
    unsound = [key.create(person), Answer(made.json, "http://localhost:1")]
    unsound += [SoftwarePasskey().create(actor("approver"))]
    for answer in [*unsound, *(Answer(text, made.origin) for text in ("{", "{}", "7"))]:
        with pytest.raises(Invalid, match="That passkey cannot be used"):
            passkeys.enrol(person, answer)
    assert passkeys.of(person.id) == []


def test_a_new_host_name_takes_a_new_key(settings):
    SoftwarePasskey().enrol(person := actor("approver"))
    settings.PUBLIC_URL = "https://moved.example.com"
    assert passkeys.usable(person.id) == []
    SoftwarePasskey().enrol(person)
    assert len(exceptions(person)) == 2


def test_someone_at_an_ip_address_is_sent_to_localhost(idle):
    client, request = signed_in("approver"), idle.approval(signed=True)
    for path in ("/security/passkeys/", f"/approvals/{request.id}/"):
        page = client.get(path, headers={"Host": "127.0.0.1:8123"})
        assert "do not work at 127.0.0.1" in words(page)
        assert f'href="http://localhost:8123{path}"' in page.text
        assert "data-signs" not in page.text and "data-creates" not in page.text


def test_the_audit_page_lists_an_unvouched_key_and_not_a_vouched_one():
    person = actor("approver")
    SoftwarePasskey().enrol(person, SoftwarePasskey().enrol(person))
    first, second = (key.fingerprint[:12] for key in passkeys.of(person.id))
    listed = section(signed_in("auditor").get("/audit/"), "unvouched")
    assert first in listed and second not in listed


@pytest.mark.parametrize("host", ["127.0.0.1:8123", "[::1]:8123", "localhost:8123"])
def test_a_password_link_leads_to_where_passkeys_work(ledger, host):
    path = f"/api/v1/accounts/{account('approver').id}/password-link"
    token = tokens.add_token(COMMAND_LINE, account("admin"))
    reply = Client().post(path, headers={"Host": host, "Authorization": f"Bearer {token}"})
    assert reply.json()["url"].startswith("http://localhost:8123/")
