"""Commands about tasks."""

from console.hosting import hash_seed, user_code
from counterfoil import codec
from counterfoil.hosting import agents
from ledger.models import Task
from workers.engine.running import dry_run


def replay(apps: list[str]) -> int:
    """Replay each unfinished task under this code. No step, tool or hook is run."""
    with hash_seed.ledger():
        user_code.host(apps)
        unfinished = Task.objects.filter(ended=None, unwinding=None, remote=False).order_by(
            "created_at"
        )
        checked = diverging = 0
        for id, agent in unfinished.filter(agent__in=list(agents)).values_list("id", "agent"):
            checked += 1
            if why := dry_run.check(id, agents[agent]):
                diverging += 1
                print(f"{id} {agent}: {codec.reveal(why)}")
        print(f"{diverging:,} of {checked:,} unfinished tasks would be blocked by this code.")
        others = unfinished.exclude(agent__in=list(agents)).order_by("agent")
        if missing := list(others.values_list("agent", flat=True).distinct()):
            print(f"Not checked, since this code has no such agent: {', '.join(missing)}.")
    return 1 if diverging else 0
