"""What the register and an export list as exceptions, and in which periods."""

import html
import re
from datetime import timedelta

import pytest

from approvals.policy import managing
from approvals.requests import edits, lifecycle
from console.testing.passkeys import SoftwarePasskey
from counterfoil import codec
from ledger import verify
from ledger.access import passkeys
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Approval
from ledger.statements import differences, matches
from ledger.statements.choices import Choices
from ledger.store import clock, writer
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.books import day
from tests.support.ledgers import pass_days
from tests.support.passkeys import SIGNED, Signer
from tests.support.signed_in import section, signed_in
from tests.support.tasks import actor, approve
from tests.support.unattended import WORKER, Unattended
from tests.workers.register.support import catch_up, name_of
from workers import actions
from workers.engine.intents import recovery

pytestmark = pytest.mark.slow


def on(days, api=None):
    """The register of these days, counted from today."""
    return (api or Api.holding("auditor")).get("/register", since=day(days[0]), until=day(days[-1]))


def test_what_is_done_again_in_a_later_period_is_listed_there_too_and_once(own):
    editor, request = actor("approver"), Unattended().approval(amount=3)
    gate = f.Gate(stages=(f.Stage(quorum=2),), editor_counts=True)

    def pending():
        return Approval.objects.get(intent=request.intent, status="pending")

    def revise(draft):
        intent = draft.state.intents[request.intent]
        terms = {"ruling": intent.ruling, "gate": gate, "own_gate": None, "key": None}
        revised = f.IntentRevised(
            intent=intent.id, revision=intent.revision + 1, why="edit", **terms
        )
        draft.add(revised, arguments=codec.encode({"amount": 9 - intent.revision}))
        lifecycle.request(draft, draft.state.intents[intent.id])

    for days in (3, 6, 9):
        pass_days(days)
        for who in (actor("approver"), editor):  # The first edit makes the last vote void.
            edits.propose(who, pending().id, pending().digest, {"amount": 1}, "Less.")
            writer.append(writer.FromTables(request.task, request.intent), WORKER, revise)
        approve(pending(), editor)
    catch_up()
    for days, count in [((-6,), 1), ((-5, -4), 0), ((-3,), 1), ((0,), 1), ((-3, 0), 1)]:
        register, period = on(days), {"since": day(days[0]), "until": day(days[-1])}
        listed = Api.holding("auditor").all("/register/calls", figure="edited", **period)
        exported = Bundle.of(start=period["since"], end=period["until"]).verdict().counts
        assert [
            len(listed),
            register["exceptions"]["edited"],
            register["exceptions"]["approved_by_its_editor"],
            sum(voter["approved"] for voter in register["voters"]),
            exported["edited"],
            exported["approved by its editor"],
        ] == [count] * 6


def test_a_second_verdict_is_listed_in_its_own_period(own):
    call = Unattended().doubt()

    def lose_again(draft):
        common = {"intent": call.id, "attempt": 2}
        unset = {"approval": None, "idempotent_until": None, "readback": False, "settle": 0}
        draft.add(f.TaskClaimed(worker=WORKER, epoch=2))
        draft.add(f.AttemptStarted(**common, **unset, worker=WORKER, policy=0, deadline=draft.at))
        draft.add(f.AttemptDoubted(**common, cause="raised", stopped=True))
        recovery.advance(draft, call.id)

    pass_days(3)
    actions.resolve(COMMAND_LINE, call.id, 1, "retry", "Not at the bank.")
    writer.append(writer.FromTables(call.task, call.id), WORKER, lose_again)
    pass_days(6)
    actions.resolve(COMMAND_LINE, call.id, 2, "fail", "Still not at the bank.")
    catch_up()
    counts = [on(days)["exceptions"]["settled_by_hand"] for days in [(-3,), (0,), (-3, 0)]]
    assert counts == [1, 1, 1]
    assert Bundle.of(start=day(), end=day()).verdict().counts["settled by hand"] == 1


def test_a_passkey_that_nothing_vouched_for_is_an_exception(own):
    name = name_of(Signer().actor)
    assert f"enrolled for {name}" in section(signed_in("auditor").get("/audit/"), "unvouched")
    assert len(Api.holding("auditor").get("/register")["unvouched"]) == 1
    assert Api.holding("auditor").get("/register", until="2020-01-01")["unvouched"] == []


def test_an_unvouched_key_is_listed_wherever_votes_rest_on_it(own):
    signer, idle, _ = Signer(), Unattended(), Signer()
    signer.key = SoftwarePasskey().enrol(signer.actor, signer.key)
    first, _ = passkeys.of(signer.actor.id)
    pass_days(3)
    signer.vote(request := idle.approval(signed=True))
    catch_up()
    assert len(on((-3,))["unvouched"]) == 2 and on((-2, -1))["unvouched"] == []
    for agents in ([], [idle.agent]):
        api = Api.holding("auditor", agents=agents)
        assert [(k["seq"], k["calls"]) for k in on((0,), api)["unvouched"]] == [(first.seq, 1)]
        [call] = api.all("/register/calls", figure="signed_with", passkey=first.seq)
        assert call["id"] == str(request.intent)
    assert on((-3, 0), Api.holding("auditor", agents=[Unattended().agent]))["unvouched"] == []
    api.refused(400, "invalid_parameter", "GET", "/register/calls", figure="signed_with")

    client = signed_in("auditor", agents=[idle.agent])
    page = client.get("/audit/", {"since": day()})
    assert (
        first.fingerprint[:12] in section(page, "unvouched") and "/audit/events/" not in page.text
    )
    [link] = re.findall(r'href="([^"]+signed_with[^"]+)">1 call<', page.text)
    assert str(request.intent) in client.get(html.unescape(link)).text
    assert verify.verify().damage == []


def test_a_policy_that_drops_signed_votes_is_an_exception_of_its_period(story, own):
    admin, agents = actor("admin"), [story.plain.row.agent]
    managing.apply(admin, SIGNED)
    pass_days(3)
    version = managing.apply(admin, SIGNED.replace("signed = true", "")).version
    assert on((-3, -1))["signing_dropped"] == []
    [dropped] = on((0,), Api.holding("auditor", agents=agents))["signing_dropped"]
    assert (dropped["rule"], dropped["version"]) == ("signed", version)
    said = section(signed_in("auditor").get("/audit/", {"since": day()}), "signing-dropped")
    assert "Rule signed needed signed votes" in said and f"applied by {name_of(admin)}" in said
    bundle = Bundle.of(start=day(), end=day())
    assert ("signing dropped", dropped["detail"]) in bundle.verdict().irregularities
    assert b"Signing dropped" in bundle["report.html"]
    assert Bundle.of(actor("auditor", agents=agents)).verdict().counts["signing dropped"] == 1
    assert not Bundle.of(end=day(-1)).verdict().counts["signing dropped"]


def test_an_unexplained_difference_is_an_exception_until_it_is_explained(story, own):
    chosen = Choices(
        story.plain.intent.tool, "id=order", "gross=amount", "2020-01-01", str(clock.now().date())
    )
    matches.match(COMMAND_LINE, "bank.csv", b"id,gross\nbehind-our-back,5\n", chosen)
    api, client, days = Api.holding("auditor"), signed_in("auditor"), {"since": "2020-01-01"}
    days["until"] = str(clock.now().date() + timedelta(days=2))
    count, listed = api.get("/register", **days)["unmatched"], api.all("/differences", **days)
    assert count == len(listed) > 0 and not api.all("/differences", until="2020-01-01")
    [link] = re.findall(
        rf'href="(/audit/unmatched/[^"]+)">{count}<', client.get("/audit/", days).text
    )
    assert client.get(html.unescape(link)).text.count('href="/audit/differences/') == count
    differences.explain(COMMAND_LINE, listed[0]["id"], "Known.")
    assert api.get("/register", **days)["unmatched"] == count - 1
