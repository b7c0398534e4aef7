"""Passkeys in real Chromium, with its virtual authenticator, and the votes checked offline."""

import base64
import hashlib
import json

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.sync_api import expect

from approvals.policy import managing
from ledger import verify
from ledger.access import passkeys, webauthn
from ledger.access.actors import COMMAND_LINE
from ledger.format.records import replace
from ledger.models import Approval
from ledger.store import keyfile, reading, writer
from tests.ledger.exports.support import Bundle
from tests.support.browser import Tab, poll
from tests.support.ledgers import pass_days
from tests.support.passkeys import SIGNED, Signer, write_vote
from tests.support.tasks import Shop, account, actor
from tests.support.unattended import Unattended

pytestmark = pytest.mark.slow


class Phone(Tab):
    def __init__(self, chromium, web):
        url = web.url.replace("127.0.0.1", "localhost")
        super().__init__(chromium, url, viewport={"width": 375, "height": 700})
        self.account = self.sign_in("approver").account
        self.devices = self.context.new_cdp_session(self.page)
        self.devices.send("WebAuthn.enable")
        self.touches = []
        self.devices.on("WebAuthn.credentialAsserted", lambda event: self.touches.append(event))
        self.own = self.plug_in("internal")

    def plug_in(self, transport):
        options = {"protocol": "ctap2", "transport": transport, "hasResidentKey": True}
        options |= {"hasUserVerification": True, "isUserVerified": True}
        return self.devices.send("WebAuthn.addVirtualAuthenticator", {"options": options})

    def press(self, name):
        self.page.get_by_role("button", name=name).click()

    def enrol(self):
        self.page.goto("/security/passkeys/")
        self.press("Add a passkey")
        expect(self.page.locator(".flash")).to_contain_text("Your passkey is added.")

    def signature_for(self, request):
        """Press Approve, and keep what the passkey signed instead of sending it."""
        self.page.goto(f"/approvals/{request.id}/")
        self.page.evaluate(
            """() => { window.kept = new Promise((keep) => vote.addEventListener("submit", (e) => {
                e.preventDefault(); keep(vote.elements.signature.value); })); }"""
        )
        self.press("Approve")
        answer = webauthn.Answer(self.page.evaluate("kept"), self.url)
        return webauthn.read_signature(answer, passkeys.of(self.account.actor_id))[1]


def check_as_the_manual_says(bundle, task):
    """docs/ledger.md's check of a signed vote, with no code of ours."""

    def raw(text):
        return base64.urlsafe_b64decode(text + "==")

    bodies = {
        (b["chain"], b["seq"]): json.loads(b["facts"]) for b in bundle.records("bodies.jsonl")
    }
    [header] = [
        h for h in bundle.records("headers.jsonl") if (h["type"], h["task"]) == ("vote.cast", task)
    ]
    vote = bodies[task, header["seq"]]
    signed = vote["signature"]
    [key] = [
        facts
        for facts in bodies.values()
        if hashlib.sha256(facts.get("public_key", "").encode()).hexdigest() == signed["key"]
    ]
    names = [header["log"], task, vote["approval"]]
    names += [header["action"], vote["stage"], header["actor"]]
    text = "".join(f"{line}\n" for line in ["counterfoil vote v1", *names, "approve"])
    client_data, data = raw(signed["client_data"]), raw(signed["authenticator_data"])
    assert header["actor"] == f"user:{key['account']}"
    assert raw(json.loads(client_data)["challenge"]) == hashlib.sha256(text.encode()).digest()
    assert (data[:32], data[32] & 5) == (hashlib.sha256(key["rp_id"].encode()).digest(), 5)
    message = data + hashlib.sha256(client_data).digest()
    public = serialization.load_der_public_key(raw(key["public_key"]))
    public.verify(raw(signed["signature"]), message, ec.ECDSA(hashes.SHA256()))


def test_one_touch_pays_and_the_vote_verifies_offline(chromium, own, target, order, paid, tmp_path):
    shop = Shop(own.commands, target)
    shop.worker(concurrency=1)
    phone = Phone(chromium, own.commands.web())
    managing.apply(COMMAND_LINE, SIGNED)
    task, page = shop.start(order), phone.page
    page.goto(path := f"/approvals/{task.pending_approval().id}/")
    expect(page.locator("#decide")).to_contain_text("you have none yet")
    page.get_by_role("link", name="Add a passkey").click()
    phone.press("Add a passkey")
    expect(page).to_have_url(path)

    phone.expect_errors("400")
    phone.press("Reject")
    expect(page.locator("#refusal")).to_contain_text("Say why")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    phone.press("Approve")
    expect(page.locator("#votes")).to_contain_text("signed with a passkey")
    assert len(phone.touches) == 1
    phone.close()
    task.result()
    assert paid() == ["250.00"]

    (file := tmp_path / "bundle.zip").write_bytes((bundle := Bundle.of()).zipped())
    key, nowhere = str(keyfile.keys().signers[0].key), tmp_path / "no-home"
    said = own.commands.run("verify", file, "--key", key, COUNTERFOIL_HOME=nowhere).stdout
    assert "The bundle is intact." in said and "Votes signed with passkeys: 1." in said
    assert "1 unvouched passkey" in said and f"was enrolled for {phone.account}" in said
    assert f"was enrolled for {phone.account}" in bundle["report.html"].decode()
    check_as_the_manual_says(bundle, str(task.id))
    limited = actor("auditor", agents=[shop.agent])
    for extract in (Bundle.of(task=task.id), Bundle.of(limited, agents=[shop.agent])):
        assert (extract.findings(), extract.verdict().signed_votes) == ([], 1)


def test_a_signature_fails_offline_when_moved_to_another_action_voter_or_decision(chromium, own):
    phone, idle = Phone(chromium, own.commands.web()), Unattended()
    phone.enrol()
    voter, other = phone.account.actor_id, account("approver")
    # The other voter is given the very same key, so that only the challenge tells them apart.
    [enrolment] = reading.latest_system_events("passkey.enrolled", None, 1)
    writer.record(other.actor_id, replace(enrolment.facts, account=other.id))
    control, action, who, decision = (idle.approval(signed=True) for _ in range(4))
    write_vote(control, voter, genuine := phone.signature_for(control))
    write_vote(action, voter, genuine)
    write_vote(who, other.actor_id, phone.signature_for(who))
    write_vote(decision, voter, phone.signature_for(decision), approve=False)
    phone.close()
    for found in (Bundle.of().verdict().found, verify.verify()):
        assert {d.chain for d in found.damage} == {action.task, who.task, decision.task}
        assert all("it was made for something else" in d.detail for d in found.damage)
    assert [kind for *_, kind in Bundle.of(task=action.task).findings()] == ["unauthorised"]


def test_a_vote_stands_when_its_key_is_removed_later_and_not_when_that_was_before(own):
    idle, signer = Unattended(), Signer()
    early, late = idle.approval(signed=True), idle.approval(signed=True)
    signer.vote(early)
    too_late = signer.assertion(late)
    [key] = passkeys.of(signer.actor.id)
    removal = signer.key.sign(passkeys.removal_challenge(signer.actor.id, key.fingerprint))
    passkeys.remove(signer.actor, key.fingerprint, removal)
    pass_days(1)
    write_vote(late, signer.actor.id, too_late)
    [damage] = Bundle.of().verdict().found.damage
    assert (damage.chain, "had been removed" in damage.detail) == (late.task, True)


def test_a_second_key_is_vouched_for_and_trouble_is_explained(chromium, web, idle):
    phone, request = Phone(chromium, web), idle.approval(signed=True)
    page, owner = phone.page, phone.account.actor_id
    phone.enrol()
    phone.press("Add a passkey")
    expect(page.locator("#passkey-trouble")).to_contain_text("has one of your passkeys already")

    def listens(device, enabled):
        phone.devices.send("WebAuthn.setAutomaticPresenceSimulation", device | {"enabled": enabled})

    listens(phone.own, False)
    spare = phone.plug_in("usb")
    page.get_by_label("Name").fill("<b>Spare</b>")
    phone.press("Add a passkey")
    expect(page.locator("#vouch")).to_contain_text("One more step")
    phone.devices.send("WebAuthn.removeVirtualAuthenticator", spare)
    listens(phone.own, True)
    phone.press("Vouch for it")
    expect(page.locator("#passkeys")).to_contain_text("<b>Spare</b>")
    assert [key.vouched for key in passkeys.of(owner)] == [False, True]
    phone.press("Remove passkey <b>Spare</b>")
    expect(page.locator(".flash")).to_contain_text("The passkey is removed.")
    assert len(passkeys.of(owner)) == 1

    page.goto(f"/approvals/{request.id}/")
    page.get_by_label("Reason").fill("Too much.")
    phone.devices.send("WebAuthn.setUserVerified", phone.own | {"isUserVerified": False})
    phone.press("Reject")
    expect(page.locator("#passkey-trouble")).to_contain_text("nothing was sent")
    idle.approval()  # Which changes the count, and so has the page drawn again.
    with page.expect_response(lambda response: response.status == 200):
        poll(page)
    expect(page.locator("#passkey-trouble")).to_be_visible()
    phone.devices.send("WebAuthn.setUserVerified", phone.own | {"isUserVerified": True})
    phone.press("Reject")
    expect(page.locator("#result")).to_contain_text("You rejected")
    assert Approval.objects.get(id=request.id).status == "rejected"
    phone.close()
