"""Backpressure, and what stops an agent that would run for ever."""

import counterfoil as cf
from examples import outbox


@cf.tool(rate=cf.Rate(2, per=60))
def send_text(number: str) -> None:
    outbox.write(f"Texted {number}")


@cf.agent(concurrency=2)
def campaign(numbers: tuple[str, ...] = ("101", "102", "103")) -> float:
    """Returns the seconds that it took: the third text waits for the next minute."""
    began = cf.now()
    for number in numbers:
        send_text(number)
    return (cf.now() - began).total_seconds()


@cf.step
def search(words: str) -> list[str]:
    return []


@cf.agent(budget=cf.Budget(calls=50, repeats=3))
def stubborn() -> list[str]:
    """It is blocked for repeating itself, long before its calls run out."""
    while not (found := search("the same words")):
        pass
    return found
