"""Two agents that make the same call again. One never saw the first result, and one means it."""

import asyncio
import contextlib

import counterfoil as cf
from examples import outbox


@cf.tool
async def take_payment(order: str) -> None:
    outbox.write(f"Charged for {order}")


@cf.tool(approval=cf.Approval())
async def confirm(order: str) -> None:
    outbox.write(f"Confirmed {order}")


@cf.tool
async def remind(invoice: str) -> None:
    outbox.write(f"Sent a reminder of {invoice}")


@cf.agent
async def purchase(order: str) -> None:
    try:
        async with asyncio.timeout(60):
            await take_payment(order)
            await confirm(order)
    except TimeoutError:
        await take_payment(order)  # It is not sent. It gets the first payment's result.


@cf.agent
async def chase(invoice: str) -> None:
    for _ in range(3):
        await remind(invoice)  # Three reminders go out.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(cf.wait_for_signal("paid"), 7 * 86400)
            return
