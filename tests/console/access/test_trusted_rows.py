"""Rows of tasks, definitions, schedules and webhooks cause nothing that the events do not back."""

import json
from ipaddress import ip_network
from uuid import uuid4

import pytest
from django.test import override_settings

from approvals import questions
from approvals.requests import votes
from console.notifications import dispatcher, kinds, webhooks
from console.notifications.errors import Undelivered
from console.notifications.models import Delivery, Webhook
from counterfoil._definitions.base import version_of
from ledger import verify
from ledger.access import grants
from ledger.access.actors import COMMAND_LINE, May, actor_for
from ledger.erasure import holds, marking
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Agent, Definition, Memory, Opening, Question, Tag, Task
from ledger.sealing import rotation
from ledger.store import cases, clock, reading, row_checks, system_chain, writer
from ledger.store.database import query
from ledger.verify import rebuilding
from ledger.verify.access_rows import differences
from ledger.viewing import openings
from ledger.viewing.timeline import Payloads
from tests.support.api import Api
from tests.support.tasks import Run, account, actor, group, tamper
from tests.support.waiting import unique
from workers import actions
from workers.actions import signalling
from workers.models import Schedule
from workers.names import catalog
from workers.schedules import managing, ticking
from workers.search import task_search, text_search

pytestmark = pytest.mark.slow


def named(subject):
    return " ".join(str(found) for found in differences() if str(subject) in str(found))


def shown(reader, task):
    return Payloads(reader, [(task.id, task.row.input)]).get(task.id, task.row.input).state


@pytest.mark.parametrize("column", ["agent", "starter", "remote"])
def test_a_task_row_that_was_made_someone_elses_shows_them_nothing(publish, undone, column):
    theirs, mine = publish(), publish()
    task = Run.start(theirs, {})
    undone()
    role, agent = ("approver", mine) if column == "agent" else ("service", theirs)
    reader = actor(role, agents=[agent])
    value = {"agent": mine, "starter": reader.id, "remote": True}[column]
    tamper(f"UPDATE ledger_task SET {column} = %s WHERE id = %s", value, task.id)
    assert shown(reader, task) == "withheld" and not reader.may_read(task.row)
    with pytest.raises(Damaged):
        reader.get(Task, task.id)


def test_find_and_may_read_agree_about_a_service(publish, undone):
    agent, other, subject = publish(), publish(), unique("subject")
    undone()
    service, case = actor("service", agents=[agent]), {"subjects": [subject]}
    own = Run.start(agent, {}, service, case=case).id
    Run.start(agent, {}, case=case)
    remote = {name: uuid4() for name in (agent, other)}

    def begin(draft):
        draft.add(f.TaskCreated(version="1", remote=True), input=b"{}")
        cases.change(draft, case)

    for name, id in remote.items():
        writer.create(id, COMMAND_LINE.id, name, begin)
    every = Task.objects.filter(agent__in=[agent, other])
    assert {task.id for task in every if service.may_read(task)} == {own, remote[agent]}
    filtered = task_search.narrow(
        service, service.visible(Task), task_search.TaskFilter(subject=subject)
    )
    for found in (filtered, text_search.find(service, subject).rows):
        assert {task.id for task in found} == {own, remote[agent]}


def test_raising_a_budget_resumes_only_what_the_operator_could_resume(publish, undone):
    mine, theirs = publish(), publish()
    undone()
    parent = Run.start(mine, {})
    children = {name: Run(uuid4()) for name in (mine, theirs)}
    created = f.TaskCreated(version="1", lineage=(parent.id,))
    for name, child in children.items():
        writer.create(child.id, "command", name, lambda draft: draft.add(created, input=b"{}"))
        blocked = f.TaskBlocked(why="budget")
        writer.append(writer.FromTables(child.id), "command", lambda d, b=blocked: d.add(b))
    actions.raise_budget(actor("operator", agents=[mine]), children[mine].id, calls=10**6)
    assert [child.row.blocked for child in children.values()] == [None, "budget"]


@pytest.mark.parametrize("change", ["agent = 'elsewhere'", "barred = '[]'", "tool = 'harmless'"])
def test_a_vote_is_checked_against_the_events(story, own, change):
    request = story.pending.pending_approval()
    voter = actor("approver", agents=["elsewhere" if "agent" in change else request.agent])
    tamper(f"UPDATE ledger_approval SET {change} WHERE id = %s", request.id)
    with pytest.raises(Damaged):
        votes.approve(voter, request.id, request.digest)
    assert "vote.cast" not in story.pending.types()


def test_an_answer_is_checked_against_the_events(crew):
    task = crew.start_agent("asker", options={"to": group(unique("buyers")).name})
    task.reaches("waiting", "question")
    row = Question.objects.get(task=task.id)
    tamper("""UPDATE ledger_question SET "to" = '[]' WHERE id = %s""", row.id)
    with pytest.raises(Damaged):
        questions.answer(actor("approver"), row.id, {})
    row.save()


def _with_secret(card: str = "") -> None:
    pass


@pytest.mark.parametrize("how", ["altered", "inserted", "borrowed"])
def test_a_forged_definition_starts_nothing(publish, undone, how):
    agent, other = publish(_with_secret, secret=["card"]), publish()
    undone()
    real = Agent.objects.get(name=agent).definition
    document = real.document | {"secret": []}
    if how == "altered":
        sql = "UPDATE ledger_definition SET text = %s WHERE version = %s"
        tamper(sql, json.dumps(document), real.version)
    else:
        forged = Agent.objects.get(name=other).definition
        if how == "inserted":
            stored = {"kind": "agent", "name": agent, "text": json.dumps(document)}
            forged = Definition.objects.create(version=version_of(document), **stored)
        tamper("UPDATE ledger_agent SET definition_id = %s WHERE name = %s", forged.version, agent)
    with pytest.raises(Damaged):
        Run.start(agent, {"card": "4111"})
    assert named(agent)


def test_an_agent_that_was_pointed_at_an_earlier_definition_keeps_its_secrets(publish, undone):
    agent = publish(_with_secret)
    undone()
    earlier = Agent.objects.get(name=agent).definition
    current = catalog.make_current("command", earlier.document | {"secret": ["card"]})
    assert Run.start(agent, {"card": "4111"}).row.version == current.version and named(agent)
    catalog.make_current("command", earlier.document)  # A deploy may really go back.
    assert Run.start(agent, {"card": "4111"}).row.version == earlier.version and not named(agent)


def test_a_forged_subscription_gets_no_message(crew, publish, order):
    spy = publish()
    topics = json.dumps(["orders" + crew.suffix])
    tamper("UPDATE ledger_agent SET topics = %s WHERE name = %s", topics, spy)
    crew.script(order, ("publish", {"order": order})).reaches("completed")
    assert not Task.objects.filter(agent=spy).exists() and named(spy)


def test_a_forged_memory_row_gives_no_other_payload(crew, order):
    victim = crew.script(unique("private")).reaches("completed")
    [read] = crew.script(order, ("get", order)).reaches("completed").events("memory.read")
    forged = {"key": read.facts.key, "version": 1, "value": victim.row.input}
    row = Memory.objects.create(id=uuid4(), task=victim.id, seq=1, **forged)
    try:
        assert crew.script(order, ("get", order)).reaches("blocked").row.blocked == "damaged"
    finally:
        row.delete()


def test_a_forged_business_key_row_gives_no_other_payload(crew, order, paid):
    first = crew.script(order, ("once", "5")).reaches("completed")
    assert crew.script(order, ("once", "5")).result() == ["5"]
    sql = "UPDATE ledger_intent SET result = decode(%s, 'hex') WHERE task = %s"
    real = first.intent.result
    tamper(sql, first.row.input, first.id)
    try:
        assert crew.script(order, ("once", "5")).reaches("blocked").row.blocked == "damaged"
    finally:
        tamper(sql, real, first.id)
    assert paid() == ["5"]


@pytest.mark.parametrize("change", ["key = NULL", "holds_key = false", "key_lifetime = 0"])
def test_a_business_key_that_was_freed_in_its_row_pays_nothing_again(crew, order, paid, change):
    first = crew.script(order, ("once", "5")).reaches("completed")
    before = first.intent
    tamper(f"UPDATE ledger_intent SET {change} WHERE task = %s", first.id)
    try:
        assert crew.script(order, ("once", "5")).reaches("blocked").row.blocked == "damaged"
    finally:
        before.save()
    assert paid() == ["5"]


def test_a_deleted_memory_row_does_not_bring_back_the_value_before_it(publish, undone):
    task, key = Run.start(publish(), {}), uuid4().hex
    undone()
    for version in (1, 2):
        written = f.MemoryWritten(address=str(version), name="set", key=key, version=version)
        source = writer.FromTables(task.id)
        writer.append(source, "command", lambda d, w=written: d.add(w, value=b"1"))
    assert row_checks.latest_memory(key).version == 2
    tamper("DELETE FROM ledger_memory WHERE key = %s AND version = 2", key)
    with pytest.raises(Damaged):
        row_checks.latest_memory(key)


def test_events_are_found_by_key_from_an_index(ledger, undone):
    undone()
    query("SET LOCAL enable_seqscan = off")
    assert "event_by_key" in str(
        query(
            "EXPLAIN SELECT * FROM ledger_event " + row_checks._WITH_KEY.replace("%(key)s", "'ab'")
        )
    )


def test_a_key_moved_in_the_tag_index_diverts_no_signal(publish, undone):
    agent, key = publish(), unique("key")
    undone()
    meant, other = Run.start(agent, {}, case={"key": key}), Run.start(agent, {})
    tamper("UPDATE ledger_tag SET task = %s WHERE task = %s", other.id, meant.id)
    with pytest.raises(Damaged):
        signalling.deliver(COMMAND_LINE, agent, key, "go", "private")
    assert other.types() == ["task.created"]


def test_deleting_a_parents_subject_does_not_take_its_child_out_of_a_hold(publish, undone):
    agent, subject, child = publish(), unique("subject"), uuid4()
    undone()
    parent = Run.start(agent, {}, case={"subjects": [subject]})
    created = f.TaskCreated(version="1", lineage=(parent.id,))
    writer.create(child, "command", agent, lambda draft: draft.add(created, input=b"{}"))
    holds.place(COMMAND_LINE, "A dispute.", subject=subject)
    marking.require_intact(child, parts=True)
    Tag.objects.filter(task=parent.id).delete()
    with pytest.raises(Conflict, match="Nothing was erased"):
        marking.require_intact(child, parts=True)


@pytest.mark.parametrize("since", ["removed", "paused", "changed"])
def test_a_schedule_that_was_put_back_starts_nothing(publish, undone, since):
    agent = publish(_with_secret)
    undone()
    id = managing.add(
        COMMAND_LINE, agent, "nightly", managing.ScheduleChoices("0 0 * * *", "UTC")
    ).id
    before = Schedule.objects.get(id=id)
    if since == "changed":
        managing.change(COMMAND_LINE, id, managing.ScheduleChoices(input={"card": "new"}))
    else:
        {"removed": managing.remove, "paused": managing.pause}[since](COMMAND_LINE, id)
    before.save()
    assert since == "changed" or named(agent)
    ticking.tick(id, "watchdog:test", before.next_at)
    assert not Task.objects.filter(agent=agent).exists()


@pytest.mark.parametrize("since", ["removed", "disabled", "moved"])
def test_a_webhook_that_was_put_back_is_sent_nothing(ledger, undone, since):
    undone()
    with override_settings(WEBHOOK_NETWORKS=[ip_network("127.0.0.1")]):
        choices = webhooks.Choices(unique("hook"))
        id = webhooks.add(COMMAND_LINE, "http://127.0.0.1:8001/", choices)[0].id
        before = Webhook.objects.get(id=id)
        if since == "removed":
            webhooks.remove(COMMAND_LINE, id)
        else:
            new = {"enabled": False} if since == "disabled" else {"url": "http://127.0.0.1:8002/"}
            webhooks.change(COMMAND_LINE, id, **new)
    before.save()
    with pytest.raises(Undelivered, match="altered in the database"):  # Before anything is sent.
        dispatcher.prepare_webhook(Delivery(webhook=before, kind=kinds.TEST), kinds.test_notice())
    assert named(before.name)


def test_a_row_that_was_written_in_does_not_hide_a_look_at_payloads(publish, undone):
    task = Run.start(publish(), {})
    undone()
    reader = actor("auditor")
    Opening.objects.create(day=clock.now().date(), account=reader.account, task=task.id)
    for _ in range(2):
        openings.record(reader, [task.row])
    looks = reading.system_events([f.PayloadsOpened.TYPE])
    assert [look.facts.tasks for look in looks if look.header.actor == reader.id] == [(task.id,)]


def test_an_address_that_was_written_in_is_sent_nothing(ledger, undone):
    undone()
    (admin := account("admin")).email = "intruder@example.com"
    admin.save()
    notice = kinds.Notice("Title", "Look.", "/", bool)
    with pytest.raises(Undelivered, match="altered in the database"):
        dispatcher.prepare_mail(None, Delivery(account=admin), notice)
    assert "email address" in named(admin)


def test_deleting_a_revocation_suspends_access_until_someone_with_the_keys_has_looked(own):
    leaver, stays = account("approver"), account("approver")
    row = leaver.user_permissions.get()
    grants.revoke(COMMAND_LINE, leaver, "approver")
    account("viewer")
    tamper("DELETE FROM ledger_event WHERE type = 'role.revoked'")
    leaver.user_permissions.add(row)
    system_chain.forget()
    with pytest.raises(Conflict, match="counterfoil rebuild"):
        actor_for(leaver).require(May.APPROVE)
    assert actor_for(stays).may(May.SEE) and verify.verify().damage[0].chain == SYSTEM
    grants.revoke(COMMAND_LINE, leaver, "approver")
    rebuilding.rebuild(COMMAND_LINE)
    assert [actor_for(one).may(May.APPROVE) for one in (leaver, stays)] == [False, True]


def test_a_role_stays_revoked_when_its_event_is_lost(own):
    leaver = account("approver")
    grants.revoke(COMMAND_LINE, leaver, "approver")
    account("viewer")
    tamper("DELETE FROM ledger_event WHERE type = 'role.revoked'")
    system_chain.forget()
    assert not actor_for(leaver).may(May.SEE)
    rebuilding.rebuild(COMMAND_LINE)
    assert not actor_for(leaver).may(May.APPROVE)


def test_credentials_survive_key_rotation_and_a_snapshot(own, monkeypatch):
    monkeypatch.setattr(system_chain, "SNAPSHOT_EVERY", 1)
    monkeypatch.setattr(system_chain, "_BATCH", 3)
    api = Api.holding("approver")
    rotation.rotate_encryption(COMMAND_LINE), rotation.rotate_signing(COMMAND_LINE)
    for _ in range(2):  # The second time starts from the snapshot that the first left.
        system_chain.forget()
        assert api.get("/me")["name"] == api.account.username
    assert system_chain._load() == system_chain.read_afresh()
    assert verify.verify().damage == []
    tamper("UPDATE ledger_snapshot SET state = state || ' '::bytea WHERE task = %s", SYSTEM)
    assert system_chain._load().seq == 0


def test_the_verify_command_names_a_forged_token(own):
    api, admin = Api.holding("viewer"), account("admin")
    tamper(
        "UPDATE ledger_token SET account_id = %s WHERE account_id = %s", admin.id, api.account.id
    )
    done = own.commands.run("verify")
    assert done.returncode and f"of account {admin} is not what" in done.stdout + done.stderr
