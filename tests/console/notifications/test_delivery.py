"""From an event to a mailbox or a receiver, through real workers and watchdogs."""

import signal
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.db import transaction
from standardwebhooks import Webhook

from approvals.stops import emergency
from console.notifications import deliveries, dispatcher, kinds, models, outbox, summaries, webhooks
from console.notifications.errors import Undelivered
from console.notifications.models import Delivery, Outbox
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.erasure import requests as erasure
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models import Agent, Approval, Event, FollowerCursor, Intent, Leaf, Question, Unsealed
from ledger.store import clock, reading, writer
from tests.console.notifications.servers import SENDER, MailServer
from tests.support.api import Api
from tests.support.processes import Commands
from tests.support.tasks import Run, actor, approve, insert_event
from tests.support.unattended import Unattended
from tests.support.waiting import unique, until
from workers import actions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def post(shop):
    """A mail server, and beside the shared watchdog one that has its address."""
    server = MailServer()
    url = f"smtp+plain://127.0.0.1:{server.port}?from={SENDER}"
    with Commands(COUNTERFOIL_SMTP_URL=url, COUNTERFOIL_URL="https://console.invalid") as commands:
        server.commands, server.watchdog = commands, commands.watchdog()
        yield server
        assert not any(" ERROR " in command.output for command in commands.started)
    server.close()


def told(chain, kind):
    """Everyone for whom the chain's events made a delivery of this kind."""
    sealed = Leaf.objects.filter(chain=chain)
    last = Event.objects.filter(chain=chain).latest("seq").seq
    leaf = until(sealed.filter(seq=last).first, "the chain to be sealed")
    cursor = FollowerCursor.objects.filter(follower="notifications", leaves__gt=leaf.index)
    until(cursor.exists, "its events to reach the outbox")
    until(lambda: not Outbox.objects.filter(chain=chain).exists(), "the outbox to empty")
    rows = Delivery.objects.filter(chain=chain, kind=kind)
    return sorted(rows.values_list("receiver", flat=True))


def ids(*receivers):
    return sorted(receiver.id for receiver in receivers)


def becomes(delivery, **state):
    return until(Delivery.objects.filter(id=delivery.id, **state).first, f"a delivery: {state}")


def test_a_request_reaches_those_who_may_approve_it_and_holds_no_payload(
    shop, post, person, hook, order
):
    other = Agent.objects.create(name=unique("other")).name
    approvers = [person("approver"), person("approver", agents=[shop.agent])]
    starter, gone = person("approver", "operator"), person("approver")
    gone.is_active = False
    gone.save()
    person("approver", agents=[other]), person("admin", "viewer"), person("approver", "service")
    standard, slack = hook(agents=[shop.agent], kinds=["approval"]), hook(format="slack")
    hook(agents=[other]), hook(kinds=["failed"]), hook(enabled=False)

    task = shop.start(order, "hooked", by=actor_for(starter), because=order, amount="31337.55")
    request = task.pending_approval()
    assert told(task.id, "approval") == ids(*approvers, standard.webhook, slack.webhook)
    mails, got = [post.wait(approver) for approver in approvers], standard.wait()
    for approver, mail in zip(approvers, mails, strict=True):
        assert mail["To"] == approver.email
        assert mail["Subject"] == f"Approval needed: {request.tool}, called by {shop.agent}"
        assert f"https://console.invalid/approvals/{request.id}/" in mail.get_content().split()
    body = Webhook(standard.secret).verify(got.body, got.headers)
    assert (body["type"], body["data"]["task"]) == ("counterfoil.approval", str(task.id))
    assert body["data"]["url"].endswith(f"/approvals/{request.id}/")
    assert f"/approvals/{request.id}/" in slack.wait().json["text"]
    everything = f"{mails[0]} {got.body} {slack.wait().body}"
    assert order not in everything
    assert "31337.55" not in everything
    until(lambda: not Delivery.objects.filter(chain=task.id, status="pending"), "all to be sent")
    assert [len(standard.requests), len(slack.requests)] == [1, 1]
    assert [len(post.boxes[approver.email]) for approver in approvers] == [1, 1]
    actions.kill(COMMAND_LINE, task.id)


def test_each_stage_and_an_escalation_reach_their_own_people(shop, post, person, policy, order):
    policy("""[[rule]]
        name = "purchases"
        then = "ask"
        stages = [{ groups = "managers" },
                  { groups = "finance", escalate_after = "1s", escalate_to = "directors" }]""")
    manager = person("approver", groups=["managers", "finance"])
    finance, director = (person("approver", groups=[name]) for name in ("finance", "directors"))
    task = shop.start(order)
    request = task.pending_approval()
    assert "(stage 1 of 2)" in post.wait(manager)["Subject"]
    assert told(task.id, "approval") == ids(manager)
    approve(request, actor_for(manager))
    assert "overdue" in post.wait(director)["Subject"]
    post.wait(finance, 2)
    assert any("(stage 2 of 2)" in mail["Subject"] for mail in post.boxes[finance.email])
    assert told(task.id, "escalation") == ids(finance, director)
    assert len(post.boxes[manager.email]) == 1
    actions.kill(COMMAND_LINE, task.id)


def test_operators_hear_of_doubt_failed_checks_and_failed_tasks(shop, post, person, target, order):
    operator = person("operator", agents=[shop.agent])
    person("viewer"), person("operator", agents=[unique("other")])
    target.script(order + "1", "after_effect", "raise")
    target.script(order + "2", "verify", "wrong")
    target.script(order + "3", "before_intent", "raise")
    doubt, wrong = shop.start(order + "1"), shop.start(order + "2", "hooked")
    failed, fine = shop.start(order + "3"), shop.start(order + "4", "hooked")
    approve(wrong.pending_approval()), approve(fine.pending_approval())
    post.wait(operator, 3), fine.result()
    subjects = sorted(mail["Subject"].partition(":")[0] for mail in post.boxes[operator.email])
    assert subjects == ["Outcome in doubt", "Task failed", "Verification failed"]
    for task, kind in [(doubt, "doubt"), (wrong, "conflict"), (failed, "failed")]:
        assert told(task.id, kind) == ids(operator)
    assert told(fine.id, "conflict") == []


@pytest.mark.parametrize("why", ["diverged", "damaged"])
def test_a_blocked_task_is_an_alarm_if_it_is_damaged(shop, person, order, why):
    operator, auditor = person("operator"), person("auditor")
    task = shop.start(order, pause=600).reaches("waiting", "timer")
    block = f.TaskBlocked(why=why)
    writer.append(writer.FromTables(task.id), "command", lambda draft: draft.add(block))
    assert told(task.id, "blocked") == (ids(operator) if why == "diverged" else [])
    assert told(task.id, "alarm") == (ids(operator, auditor) if why == "damaged" else [])
    actions.kill(COMMAND_LINE, task.id)


def test_a_tripped_stop_is_told_and_a_persons_own_is_not(shop, post, person, policy, target, order):
    operator, tool = person("operator"), "deadline" + shop.suffix
    emergency.engage(COMMAND_LINE, "By hand.", tool="keyed" + shop.suffix)
    policy(f"""[[rule]]
        name = "breaker"
        tool = "{tool}"
        then = "stop"
        trip = {{ in_doubt = 1, window = "2s" }}""")
    target.script(order, "after_effect", "raise")
    shop.start(order, "deadline")
    post.wait(operator, 2)
    assert told(SYSTEM, "stop").count(operator.id) == 1
    subjects = [mail["Subject"] for mail in post.boxes[operator.email]]
    assert f"Emergency stop tripped: {tool}" in subjects


def test_an_alarm_is_told_before_it_is_sealed_and_despite_a_bad_row(person, hook, shop):
    admin, auditor, everything = person("admin"), person("auditor"), hook()
    person("operator"), person("admin", agents=[shop.agent]), hook(agents=[shop.agent])
    chain = uuid4()
    with transaction.atomic():
        for seq, type in enumerate(["step.completed", "task.blocked", "alarm.raised"], 1):
            insert_event(chain, seq, type, clock.now())
            Unsealed.objects.create(chain=chain, seq=seq)
        rows = Outbox.objects.filter(chain=chain).order_by("seq").values_list("seq", flat=True)
        outbox.drain()
        outbox.drain()
        assert list(rows.all()) == [2]
        made = Delivery.objects.filter(chain=chain, kind="alarm", path="/audit/integrity/")
        assert sorted(row.receiver for row in made) == ids(admin, auditor, everything.webhook)
        transaction.set_rollback(True)
    assert not rows.exists()


def test_the_receiver_and_the_matter_are_checked_again_before_each_try(shop, post, person, order):
    demoted, late = people = [person("approver"), person("approver")]
    for one in people:
        post.script[one.email] = ["451 Try later"]
    task = shop.start(order, "gated")
    request = task.pending_approval()
    rows = Delivery.objects.filter(chain=task.id, error__contains="451: Try later")
    until(lambda: rows.count() == 2, "both first tries")
    demoted.user_permissions.clear()
    becomes(deliveries.retry(COMMAND_LINE, rows.get(account=demoted).id), status="skipped")
    approve(request)
    becomes(deliveries.retry(COMMAND_LINE, rows.get(account=late).id), status="skipped")
    assert [len(post.boxes[one.email]) for one in people] == [1, 1]


def test_retries_keep_their_id_back_off_and_end(shop, hook, order):
    receiver = hook(kinds=["approval"])
    receiver.script = [500, 503]
    task = shop.start(order, "gated")
    first = receiver.wait()
    row = becomes(SimpleNamespace(id=first.headers["webhook-id"]), error__contains="500")
    assert (row.status, 4 <= (row.due_at - row.tried_at).total_seconds() <= 6) == ("pending", True)
    assert row in deliveries.failing()
    Delivery.objects.filter(id=row.id).update(attempts=len(dispatcher.WAITS), due_at=clock.now())
    assert becomes(row, status="failed").error == "The receiver answered 503."
    becomes(deliveries.retry(COMMAND_LINE, row.id), status="delivered")
    assert [got.headers["webhook-id"] for got in receiver.requests] == [str(row.id)] * 3
    assert not deliveries.failing().filter(receiver=row.receiver)
    actions.kill(COMMAND_LINE, task.id)


def test_a_hanging_receiver_delays_no_other_and_two_watchdogs_send_each_once(post, hook, person):
    hanging, healthy = hook(kinds=["stop"]), hook(kinds=["stop"])
    hanging.open.clear()
    stuck = [deliveries.test_webhook(COMMAND_LINE, hanging.webhook.id) for _ in range(20)]
    hanging.wait()
    sent = [deliveries.test_webhook(COMMAND_LINE, healthy.webhook.id) for _ in range(20)]
    sent.append(deliveries.test_mail(actor_for(person("admin"))))
    assert [becomes(row, status="delivered").attempts for row in sent] == [1] * 21
    assert len(healthy.requests) == 20
    assert not Delivery.objects.filter(id__in=[row.id for row in stuck]).exclude(status="pending")
    webhooks.remove(COMMAND_LINE, hanging.webhook.id)


def test_an_unknown_mailbox_fails_with_the_servers_reason(post, person):
    row = becomes(deliveries.test_mail(actor_for(person("admin", mailbox="gone"))), status="failed")
    assert row.error == "The mail server answered 550: No such mailbox"
    assert row in deliveries.failing()


def test_mail_outlives_a_killed_watchdog_and_waits_for_one_with_settings(post, person, hook):
    admin, witness = person("admin"), hook(kinds=["stop"])
    post.script[admin.email] = ["hang"]
    row = deliveries.test_mail(actor_for(admin))
    first = post.wait(admin)
    post.watchdog.stop(signal.SIGKILL)
    assert becomes(row, sending=True).status == "pending"
    Delivery.objects.filter(id=row.id).update(due_at=clock.now())  # Its claim runs out.
    becomes(deliveries.test_webhook(COMMAND_LINE, witness.webhook.id), status="delivered")
    assert Delivery.objects.filter(id=row.id, status="pending", attempts=1).exists()
    post.watchdog = post.commands.watchdog()
    assert becomes(row, status="delivered").attempts == 2
    assert post.wait(admin, 2)["Message-ID"] == first["Message-ID"]


def test_only_what_is_long_over_is_pruned(person):
    admin, now = actor_for(person("admin")), clock.now()
    old = now - deliveries.KEPT - timedelta(hours=1)
    states = [
        {"status": "delivered", "tried_at": old, "due_at": None},
        {"status": "pending", "due_at": old},
        {"status": "failed", "tried_at": now, "due_at": None},
        {"status": "pending", "tried_at": old, "due_at": now},
    ]
    with transaction.atomic():
        rows = [Delivery.objects.filter(id=deliveries.test_mail(admin).id) for _ in states]
        for row, state in zip(rows, states, strict=True):
            row.update(created_at=old, **state)
        deliveries.prune()
        assert [row.exists() for row in rows] == [False, False, True, True]
        transaction.set_rollback(True)


def test_a_question_reaches_those_who_are_asked_and_then_those_it_escalates_to(post, person):
    idle, buyers, managers = Unattended(), unique("buyers"), unique("managers")
    buyer, manager = (person("approver", groups=[name]) for name in (buyers, managers))
    person("approver"), person("viewer", groups=[buyers])
    id = idle.question("Is 31337 too much?", to=[buyers], escalate_after=2, escalate_to=[managers])
    task = Run(Question.objects.get(id=id).task)
    mail = post.wait(buyer)
    assert f"https://console.invalid/questions/{id}/" in mail.get_content().split()
    assert "31337" not in mail.as_string()
    assert post.wait(manager)["Subject"].endswith(f": a question from {idle.agent}")
    task.records("question.escalated")
    assert set(ids(buyer)) <= set(told(task.id, "question")) <= set(ids(buyer, manager))
    assert told(task.id, "escalation") == ids(buyer, manager)


def test_only_a_webhook_that_names_the_kind_hears_of_a_completed_task(shop, hook, person, order):
    person("admin"), hook(), hook(kinds=["failed"])
    asking = hook(kinds=["completed"], agents=[shop.agent])
    task = shop.start(order)
    task.result()
    assert told(task.id, "completed") == ids(asking.webhook)
    got = until(lambda: [r for r in asking.requests if r.json["data"]["task"] == str(task.id)])
    body = Webhook(asking.secret).verify(got[0].body, got[0].headers)
    assert (body["type"], body["data"]["agent"]) == ("counterfoil.completed", shop.agent)
    assert order not in str(body)


@pytest.fixture
def summaries_in_mail(ledger):
    api = Api.holding("admin")
    assert api.get("/mail/settings") == {"summaries": False}
    assert api.send("PATCH", "/mail/settings", {"summaries": True}).json() == {"summaries": True}
    yield
    summaries.set_in_mail(COMMAND_LINE, False)


def test_a_summary_goes_only_where_it_was_asked_for(
    shop, post, person, hook, order, summaries_in_mail
):
    approver, without = person("approver"), hook(kinds=["approval"])
    standard, slack = (hook(summaries=True, format=name) for name in ("standard", "slack"))
    task, summary = shop.start(order, "hooked", amount="12.50"), f"Refund 12.50 for {order}"
    task.pending_approval()
    assert standard.wait().json["data"]["summary"] == summary
    assert summary in slack.wait().json["text"] and summary in str(slack.wait().json["blocks"])
    mail = post.wait(approver)
    assert summary in mail.get_content() and order not in str(mail.items())
    assert order not in f"{without.wait().body} {list(Delivery.objects.values())}"
    looks = reading.system_events([f.PayloadsOpened.TYPE])
    assert [look.header.actor for look in looks if task.id in look.facts.tasks] == [
        approver.actor_id
    ]
    actions.kill(COMMAND_LINE, task.id)


def test_a_message_that_is_tried_again_after_an_erasure_has_no_summary(shop, hook, target, order):
    receiver = hook(kinds=["conflict"], summaries=True)
    receiver.script = [410]
    target.script(order, "verify", "wrong")
    task = shop.start(order, "hooked")
    approve(task.pending_approval())
    task.result()
    assert order in receiver.wait().json["data"]["summary"]
    failed = until(Delivery.objects.filter(chain=task.id, status="failed").first)
    digest = erasure.preview(COMMAND_LINE, task.id).digest
    erasure.erase(COMMAND_LINE, "Request 17", digest, task.id)
    deliveries.retry(COMMAND_LINE, failed.id)
    assert "summary" not in receiver.wait(2).json["data"]


def test_no_altered_row_sends_a_payload(shop, hook, order, summaries_in_mail, undone):
    plain, moved = hook(), hook(summaries=True)
    earlier = models.Webhook.objects.values("key", "commitment", "ciphertext").get(summaries=True)
    webhooks.change(COMMAND_LINE, moved.webhook.id, f"{moved.url}/another-channel")
    task = shop.start(order, "hooked", amount="12.50")
    request = task.pending_approval()
    plain.wait(), moved.wait()
    notice = kinds.KINDS["approval"].notice(Event.objects.get(chain=task.id, seq=request.seq))
    actions.kill(COMMAND_LINE, task.id)
    assert summaries.for_mail(notice, actor("viewer")) is None
    assert summaries.of(replace(notice, agent="another")) is None

    undone()
    for model in (Approval, Intent):
        model.objects.filter(task=task.id).update(summary=request.arguments)
    assert summaries.of(notice) == f"Refund 12.50 for {order}"
    for receiver, change in [(plain, {"summaries": True}), (moved, earlier)]:
        models.Webhook.objects.filter(id=receiver.webhook.id).update(**change)
        delivery = Delivery.objects.get(chain=task.id, webhook=receiver.webhook)
        with pytest.raises(Undelivered, match="altered in the database"):
            dispatcher.prepare_webhook(delivery, notice)
