"""Starts the shop and the sample tasks, and says what is left to try.

Nothing is staged in the ledger: each task really runs. Its start carries an idempotency key, so a
home gets each task once, however often the demo is interrupted or started again.
"""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from approvals.policy import controls, managing
from console.demo import admin_samples, workflows
from console.http import address
from console.install.launcher import ChildProcess, Launcher
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.models import Intent, Task
from workers import actions

APPS = [f"console.demo.{name}" for name in ("support", "publishing", "procurement", "assistant")]
POLICY = Path(__file__).with_name("policy.toml")
CONCURRENCY = 4
STARTER = "demo-service"
"""A service account starts the tasks, since nobody may approve calls of a task they started."""
FIRST_TICKETS = ("1001", "1002", "1003", "1004", "1005", "1006", "1007")
"""These run before the console opens, and the other samples after."""
PATIENCE = 10
"""Seconds that the greeting waits for new tasks to get into place."""


@dataclass(frozen=True)
class Story:
    """A task that needs a person once its call of `tool` has this `status`."""

    ticket: str
    tool: str
    status: str
    advice: str


STORIES = [
    Story(
        "1007",
        "refund",
        "awaiting_approval",
        "Approvals: approve ticket 1007's refund. Its worker is killed mid-call, yet it pays once.",
    ),
    Story(
        "1005",
        "notify",
        "in_doubt",
        "Reconciliation: did ticket 1005's message go out? Look in the books, and give a verdict.",
    ),
    Story(
        "1006", "update_ticket", "in_flight", "Tasks: the running one, ticket 1006, hangs. Kill it."
    ),
]


class Tour:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._tasks: dict[str, UUID] = {}
        self._acts: dict[UUID, workflows.ScriptedAct] = {}
        self._wait_until = 0.0

    def open_shop(self) -> None:
        """Start the shop. The worker must start later, to inherit the shop's address."""
        with address.listen(address.LOOPBACK, 0) as probe:
            port = probe.getsockname()[1]
        self._shop_url = os.environ["DEMO_SHOP_URL"] = f"http://{address.LOOPBACK}:{port}"
        books = str(settings.HOME / "shop.sqlite3")
        self._launcher.start(ChildProcess("demo shop", "console.demo.shop", str(port), books))
        self._launcher.wait_until(lambda: address.answers(port, "/"))
        admin_samples.follow_shop(self._shop_url)

    def seed(self) -> None:
        """Start the first tasks, and apply the sample policy unless there is one already."""
        self._starter = workflows.account(STARTER, "service", [])
        if controls.current().version == 0:
            workflows.add_groups()
            managing.apply(COMMAND_LINE, POLICY.read_bytes())
            admin_samples.arrange(self._shop_url, accounts.find(STARTER))
        any_new = False
        for ticket in FIRST_TICKETS:
            input = {"ticket": ticket}
            task, new = actions.start(self._starter, "support", input, f"demo-{ticket}")
            self._tasks[ticket] = task
            any_new |= new
            if new and ticket in admin_samples.ACTS:
                self._acts[task] = admin_samples.ACTS[ticket]
        if any_new:
            print("Running the sample tasks. Some of them lose their worker on purpose.")
            self._wait_until = time.monotonic() + PATIENCE

    def advice(self) -> list[str]:
        """Start the other samples, and return the things that are still left to try."""
        self._launcher.wait_until(lambda: time.monotonic() > self._wait_until or self._in_place())
        lines = [f"  - {story.advice}" for story in STORIES if self._is_open(story)]
        # These start last, so that they do not delay the console.
        lines += [f"  - {advice}" for advice in workflows.start(self._starter, self._acts)]
        lines.append("  - Agents: connect your own MCP client to the shop. Its page has a snippet.")
        lines.append("  - Policy: lower a threshold, and try the draft against the calls so far.")
        lines.append("  - Audit, Statements: match the shop's statement. One refund was by phone.")
        books = f"The shop's books show what was really paid: {self._shop_url}/"
        return ["Things to try:", *lines, "", books]

    def _in_place(self) -> bool:
        told = {story.ticket for story in STORIES}
        others = [task for ticket, task in self._tasks.items() if ticket not in told]
        unfinished = Task.objects.filter(id__in=others, ended=None)
        staged = (self._call(story).filter(status=story.status).exists() for story in STORIES)
        return all(staged) and not unfinished.exists()

    def _is_open(self, story: Story) -> bool:
        if Task.objects.get(id=self._tasks[story.ticket]).ended:
            return False
        # A restart puts the hung call in doubt for a moment, until it is sent and hangs again.
        call = self._call(story).first()
        return call is None or call.status == story.status or call.next == "attempt"

    def _call(self, story: Story) -> QuerySet[Intent]:
        return Intent.objects.filter(task=self._tasks[story.ticket], tool=story.tool)
