"""What the campaign runs with the product's code loaded, each time in a process of its own.

The weaknesses are patched in from here, so the product has no switch that weakens it.
"""

import json
import select
import sys
import time
from typing import Any

from benchmarks.chaos import terms
from console import startup
from console.cli import main


def install() -> object:
    """Migrates, and gives each account's actor and token."""
    from approvals.policy import managing
    from console.install import schema
    from ledger.access import accounts, tokens
    from ledger.access.actors import COMMAND_LINE, actor_for

    with startup.database():
        schema.migrate()
        rule = f'[[rule]]\nname = "gated"\ntool = "{terms.MCP_SERVER}.gated"\nthen = "ask"'
        managing.apply(COMMAND_LINE, rule)
        made = (accounts.add(COMMAND_LINE, name, [role]) for name, role in terms.ACCOUNTS.items())
        return {str(a): [actor_for(a).id, tokens.add_token(COMMAND_LINE, a)] for a in made}


def results() -> object:
    """What each completed task returned, which takes the keys to read."""
    from counterfoil import codec
    from ledger.models import Task
    from ledger.store import reading

    with startup.ledger():
        completed = Task.objects.filter(ended="completed").exclude(agent=terms.MCP_SERVER)
        places = list(completed.values_list("id", "outcome"))
        parts = reading.values(places)
        return {str(task): codec.plain(parts[part]) for task, part in places if part in parts}


def no_fencing() -> None:
    """A worker goes on with a task whose lease it has lost."""
    from ledger.store import writer
    from workers.engine.running.task_lease import TaskLease

    append, check = writer.append, TaskLease.check

    def unfenced(*arguments: Any, epoch: int | None = None, **options: Any) -> Any:
        return append(*arguments, **options)

    def only_if_it_let_go(hold: TaskLease) -> None:
        task = hold.history.current().task
        if task.ended or (task.waits and task.epoch == hold._epoch):
            check(hold)

    writer.append, TaskLease.check = unfenced, only_if_it_let_go


def blind_retries() -> None:
    """An attempt with no outcome counts as failed, and is made again."""
    from counterfoil.protocol import Raised
    from ledger.format.facts import AttemptFailed
    from workers.engine.intents import outcomes

    def fail(draft: Any, intent: Any, attempt: Any, cause: str, **_: object) -> None:
        if attempt.state == "in_flight":
            failed = AttemptFailed(intent=intent, attempt=attempt.number, retryable=True)
            draft.add(failed, error=outcomes.error_part(Raised("Error", cause)))

    outcomes.doubt = fail


def steady_sleep() -> None:
    """Under libfaketime, Python's own sleep fails unless the monotonic clock is wrong too."""
    time.sleep = lambda seconds: select.select([], [], [], seconds)


if __name__ == "__main__":
    startup.load_django()
    name = sys.argv.pop(1)
    if patch := {f.__name__: f for f in (no_fencing, blind_retries, steady_sleep)}.get(name):
        patch()
        sys.exit(main.main())
    json.dump({"install": install, "results": results}[name](), sys.stdout)
