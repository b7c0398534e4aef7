"""asyncio's timers follow a bench's clock. `test_benches.py` runs this file."""

import asyncio

import counterfoil as cf
from counterfoil.testing import Bench, crash_everywhere

HOUR = 3600
sent = []


@cf.tool(approval=cf.Approval())
async def send_offer() -> None:
    sent.append("offer")


@cf.agent
async def offer_for_an_hour() -> str:
    await asyncio.sleep(HOUR)
    try:
        await asyncio.wait_for(send_offer(), HOUR)
    except TimeoutError:
        return "too late"
    return "sent"


def test_skipping_moves_sleeps_and_timeouts():
    bench = Bench()
    task = bench.start(offer_for_an_hour)
    assert (task.status, bench.requests) == ("waiting", [])
    bench.skip(HOUR * 1.5)
    assert len(bench.requests) == 1
    bench.skip(HOUR)
    assert (task.status, task.result(), sent) == ("completed", "too late", [])


@crash_everywhere
def test_a_timeout_fires_wherever_the_worker_dies():
    assert (Bench().start(offer_for_an_hour).result(), sent) == ("too late", [])
