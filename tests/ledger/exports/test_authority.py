"""A vote, a verdict or an erasure that no sealed event allowed is found, live and in a bundle."""

from uuid import uuid4

import pytest
from django.db import transaction

from ledger import verify
from ledger.access import accounts, grants
from ledger.access.actors import COMMAND_LINE, EVERY_AGENT, Actor, actor_for, roles
from ledger.erasure import holds, marking, retention
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.sealing import sealer
from ledger.store import writer
from tests.ledger.exports.support import Bundle
from tests.support.ledgers import pass_days
from tests.support.tasks import account, approve, group
from workers import actions


def unauthorised():
    """What the live check says, which a complete bundle must say of each task too."""
    sealer.seal("command")
    live, offline = verify.verify().damage, Bundle.of().verdict().found.damage
    assert {damage.kind for damage in live} <= {"unauthorised"}
    assert [str(d) for d in offline] == [str(d) for d in live if d.chain != SYSTEM]
    return " ".join(map(str, live))


def by_sql(role):
    (viewer := account("viewer")).user_permissions.add(roles().get(codename=role))
    return viewer


def as_if(holder, role):
    """The row gives no role, so only code that has the keys can act as though it did."""
    return Actor(holder.actor_id, {role: frozenset([EVERY_AGENT])})


def test_a_role_that_only_the_tables_give(story, own):
    intruder = by_sql("approver")
    assert f"tables say that {intruder} is approver on every agent" in unauthorised()
    approve(story.pending.pending_approval(), as_if(intruder, "approver"))
    grants.revoke(COMMAND_LINE, intruder, "approver")
    found = unauthorised()
    assert f"no event gives {intruder.actor_id} the approver role" in found
    assert str(story.pending.id) in found and "tables say" not in found


def test_a_verdict_by_such_a_role(story, own):
    actions.resolve(
        as_if(by_sql("operator"), "operator"), story.doubted.intent.id, 1, "fail", "No."
    )
    assert "the operator or admin role" in unauthorised()


def test_a_group_that_only_the_tables_give(story, own):
    (intruder := account("approver")).groups.add(group("finance"))
    request = story.pending.pending_approval()
    vote = f.VoteCast(
        intent=request.intent, approval=request.id, approve=True, stage=1, group="finance"
    )
    source = writer.FromTables(request.task, request.intent)
    writer.append(source, intruder.actor_id, lambda draft: draft.add(vote))
    found = unauthorised()
    assert f"{intruder} is in the group finance" in found and "no event puts" in found


def test_a_vote_stands_when_its_role_is_revoked_later_and_not_when_that_was_before(story, own):
    late = actor_for(leaver := account("approver"))
    grants.revoke(COMMAND_LINE, leaver, "approver")
    accounts.deactivate(COMMAND_LINE, accounts.get(COMMAND_LINE, story.approver.account))
    pass_days(1)
    assert unauthorised() == ""
    approve(story.pending.pending_approval(), late)
    assert "the approver role" in unauthorised()


@pytest.mark.parametrize(
    ("why", "days", "held", "said"),
    [
        ("request", None, False, "no event asks for its erasure"),
        ("retention", None, False, "no period that was then set had passed"),
        ("retention", 11, False, "no period that was then set had passed"),
        ("retention", 10, True, "under legal hold"),
        ("retention", 10, False, None),
    ],
)
def test_an_erasure_needs_a_ground_and_no_hold(story, own, why, days, held, said):
    task = story.plain.row
    retention.set_period(COMMAND_LINE, task.agent, days)
    if held:
        holds.place(COMMAND_LINE, "A matter.", agent=task.agent)
    pass_days(10)
    with transaction.atomic():
        marking.mark("command", task.id, uuid4(), why)
    assert said in unauthorised() if said else unauthorised() == ""


def test_a_bundle_has_each_hold_without_its_subject(story, own):
    holds.place(COMMAND_LINE, "A matter.", subject="person@example.com")
    bundle = Bundle.of(agents=[story.shop.agent])
    assert bundle.findings() == []
    assert b"placed on a data subject" in bundle["report.html"]
    assert not any(b"person@example.com" in content for content in bundle.values())


def test_a_time_with_no_heartbeat_is_listed(own):
    assert Bundle.of().verdict().counts["silent"] == 0
    pass_days(1), sealer.heartbeat("command")
    assert Bundle.of().verdict().counts["silent"] == 1
