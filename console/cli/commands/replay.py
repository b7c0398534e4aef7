"""Replays the unfinished tasks under new code, and says what a deploy would do to them."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from console.hosting import hash_seed, user_code
from console.startup import OUR_SETTINGS, SETTINGS_VARIABLE
from counterfoil import codec, hosting
from counterfoil.testing import Unavailable
from ledger.errors import StartupError
from ledger.models import Task
from workers.engine.running import dry_run
from workers.engine.running.dry_run import Forecast
from workers.names import claims, owners

Agents = Mapping[str, hosting.Agent[..., Any]]


def replay(apps: list[str], python: str | None, envs: list[str], project: str | None) -> int:
    """Nothing is recorded, and no tool runs. `project` is the user's DJANGO_SETTINGS_MODULE."""
    project = None if project == OUR_SETTINGS else project
    if project:
        os.environ[SETTINGS_VARIABLE] = project  # The command may restart itself, for its seed.
    with hash_seed.ledger(), contextlib.ExitStack() as stack:
        if python or project or envs:
            theirs = hosting.agents_of_project(python or sys.executable, apps, _own(envs, project))
            return _check_all(stack.enter_context(theirs))
        user_code.host(apps)
        return _check_all(hosting.agents)


def _own(given: list[str], project: str | None) -> dict[str, str]:
    """The project's variables. It would take the ledger's DATABASE_URL for its own."""
    ours = ("DATABASE_URL", SETTINGS_VARIABLE)
    env = {name: value for name, value in os.environ.items() if name not in ours}
    if project:
        env[SETTINGS_VARIABLE] = project
    for name, equals, value in (each.partition("=") for each in given):
        if not (name and equals):
            raise StartupError("--env takes a name and a value, as in: --env DEBUG=0")
        env[name] = value
    return env


def _check_all(agents: Agents) -> int:
    counts = Counter[str]()
    for task in Task.objects.filter(ended=None).order_by("created_at"):
        forecast = _forecast(task, agents)
        if why := forecast.unchecked:
            counts["unchecked"] += 1
            print(f"{task.id} {task.agent}: Not checked, since {codec.reveal(why)}.")
            continue
        counts["checked"] += 1
        if forecast.blocked or forecast.drifts:
            counts["blocked" if forecast.blocked else "drifted"] += 1
            said = forecast.blocked or "It would go on, with the replies that it has."
            print(f"{task.id} {task.agent}: {codec.reveal(said)}")
            _print_drifts(forecast)
    blocked, checked = counts["blocked"], counts["checked"]
    print(f"{blocked:,} of {checked:,} unfinished tasks would be blocked by this code.")
    if counts["drifted"]:
        print(f"{counts['drifted']:,} would go on with a changed prompt.")
    if counts["unchecked"]:
        print(f"{counts['unchecked']:,} more could not be checked.")
    return 1 if blocked else 0


def _forecast(task: Task, agents: Agents) -> Forecast:
    if task.remote:
        return Forecast(unchecked="it runs in an application's own process")
    if task.unwinding:
        return Forecast(unchecked="it is undoing its effects, and will not run its agent again")
    if task.agent not in agents:
        why, owner = "this code has no such agent", owners.current().of_agents.get(task.agent)
        if owner and claims.account_marks(owner.marks):
            why += ". A runner serves it: give its module with --app, and its --python"
        return Forecast(unchecked=why)
    try:
        return dry_run.check(task.id, agents[task.agent])
    except Unavailable:
        return Forecast(unchecked="the project's process has ended")


def _print_drifts(forecast: Forecast) -> None:
    for address, changes in forecast.drifts.items():
        print(f"  The prompt of call {address} has changed:")
        for change in changes:
            print(f"    {codec.reveal(change['path'])}")
            for sign, text in (("-", change["was"]), ("+", change["now"])):
                for line in text.splitlines():
                    print(f"    {sign} {codec.reveal(line)}")
    if forecast.is_from_outside and not forecast.blocked:
        print(
            "  The new text is not in the code. If a later effect has a value that is neither in "
            "the code nor on record, the task will stop for a person."
        )
