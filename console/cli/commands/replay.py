"""Replays the unfinished tasks under new code, and says what a deploy would do to them."""

from console.hosting import hash_seed, user_code
from counterfoil import codec
from counterfoil.hosting import agents
from ledger.models import Task
from workers.engine.running import dry_run


def replay(apps: list[str]) -> int:
    """No step, tool or hook is run, and nothing is recorded."""
    with hash_seed.ledger():
        user_code.host(apps)
        checked = blocked = drifted = unchecked = 0
        for task in Task.objects.filter(ended=None).order_by("created_at"):
            forecast = dry_run.Forecast(unchecked=_why_not_checked(task))
            if not forecast.unchecked:
                forecast = dry_run.check(task.id, agents[task.agent])
            if why := forecast.unchecked:
                unchecked += 1
                print(f"{task.id} {task.agent}: Not checked, since {codec.reveal(why)}.")
                continue
            checked += 1
            blocked += bool(forecast.blocked)
            drifted += bool(forecast.drifts and not forecast.blocked)
            if forecast.blocked or forecast.drifts:
                said = forecast.blocked or "It would go on, with the replies that it has."
                print(f"{task.id} {task.agent}: {codec.reveal(said)}")
                _print_drifts(forecast)
    print(f"{blocked:,} of {checked:,} unfinished tasks would be blocked by this code.")
    if drifted:
        print(f"{drifted:,} would go on with a changed prompt.")
    if unchecked:
        print(f"{unchecked:,} more could not be checked.")
    return 1 if blocked else 0


def _why_not_checked(task: Task) -> str | None:
    if task.remote:
        return "it runs in an application's own process"
    if task.unwinding:
        return "it is undoing its effects, and will not run its agent again"
    return None if task.agent in agents else "this code has no such agent"


def _print_drifts(forecast: dry_run.Forecast) -> None:
    for address, changes in forecast.drifts.items():
        print(f"  The prompt of call {address} has changed:")
        for change in changes:
            print(f"    {codec.reveal(change['path'])}")
            for sign, text in (("-", change["was"]), ("+", change["now"])):
                for line in text.splitlines():
                    print(f"    {sign} {codec.reveal(line)}")
