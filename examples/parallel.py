"""Calls made together, in async code and in plain code."""

import asyncio

import counterfoil as cf
from examples import outbox


@cf.tool(approval=cf.Approval())
async def book(what: str) -> str:
    outbox.write(f"Booked the {what}")
    return "booked"


@cf.agent
async def trip() -> list[str]:
    """Both approvals are open at once, and can be decided in either order."""
    endings = await asyncio.gather(book("flight"), book("hotel"), return_exceptions=True)
    return [str(ending) for ending in endings]


@cf.step
def price_at(shop: str) -> int:
    return {"north": 120, "south": 95}[shop]


@cf.agent
def cheapest() -> int:
    return min(cf.parallel(lambda: price_at("north"), lambda: price_at("south")))
