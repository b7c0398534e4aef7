"""What an admin and an auditor would have done by now, so that their pages have something real."""

import contextlib
import re
from collections.abc import Callable
from uuid import UUID

from console.demo.workflows import ScriptedAct, account
from console.notifications import webhooks
from console.notifications.errors import Undelivered
from ledger import jobs
from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import holds, requests, retention
from ledger.errors import Refusal
from ledger.models import Account, Task
from workers import actions
from workers.schedules import managing

WEBHOOK = webhooks.Choices("The shop's notice board", format="slack")


def arrange(shop_url: str, service: Account) -> None:
    question = {"ticket": "1008", "question": "Where is my order?"}
    monthly = managing.ScheduleChoices(cron="0 9 1 * *", zone="UTC", input=question)
    managing.add(COMMAND_LINE, "assistant", "monthly-follow-up", monthly)
    retention.set_period(COMMAND_LINE, "assistant", 180)
    tokens.add_token(COMMAND_LINE, service, "A sample, whose secret was not kept", days=90)
    with contextlib.suppress(Refusal):  # The user's settings may keep webhooks off loopback.
        webhooks.add(COMMAND_LINE, f"{shop_url}/notices", WEBHOOK)


def follow_shop(shop_url: str) -> None:
    """Point the sample webhook at the shop's new port, unless someone has changed its address."""
    webhook = webhooks.visible(COMMAND_LINE).filter(name=WEBHOOK.name).first()
    with contextlib.suppress(Refusal, Undelivered):
        if webhook and re.fullmatch(r"http://127\.0\.0\.1:\d+/notices", webhook.endpoint().url):
            webhooks.change(COMMAND_LINE, webhook.id, f"{shop_url}/notices")


def _once_ended(act: Callable[[UUID], None]) -> ScriptedAct:
    def when_ended(task: UUID) -> bool:
        if has_ended := Task.objects.filter(id=task).exclude(ended=None).exists():
            act(task)
        return has_ended

    return when_ended


def _judge(task: UUID) -> None:
    operator = account("demo-operator", "operator", [])
    actions.judge(operator, task, right=True, reason="The amount matches the order.")


def _hold(task: UUID) -> None:
    holds.place(COMMAND_LINE, "The carrier disputes this loss.", task=task)


def _erase_and_audit(task: UUID) -> None:
    """Erase first and export second, since an erasure withdraws any export that holds the task."""
    digest = requests.preview(COMMAND_LINE, task).digest
    requests.erase(COMMAND_LINE, "The customer asked to be forgotten.", digest, task)
    auditor = account("demo-auditor", "auditor", [])
    jobs.start_export(auditor)
    jobs.start_check(auditor)


ACTS = {
    "1001": _once_ended(_judge),
    "1003": _once_ended(_erase_and_audit),
    "1004": _once_ended(_hold),
}
"""What is done to each of these tickets' tasks once it has ended."""
