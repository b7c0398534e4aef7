"""Effects that are undone, latest first, when the task is cancelled or fails."""

from datetime import timedelta

import counterfoil as cf
from examples import outbox


@cf.tool
def hold(item: str) -> None:
    outbox.write(f"Held the {item}")


@hold.compensate
def let_go(item: str) -> None:
    outbox.write(f"Let go of the {item}")


@cf.agent(compensate_on_failure=True)
def conference() -> str:
    hold("hall")
    hold("caterer")
    if not cf.wait_for_signal("confirmed", timeout=timedelta(days=7)):
        raise TimeoutError("Nobody confirmed within a week.")
    return "confirmed"
