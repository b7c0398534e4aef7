"""Held calls, against a web server of their own."""

import asyncio
import json
import signal
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from ledger.models import Approval
from tests.console.mcp.support import Answer, Served, shop_entry, start_worker
from tests.support.tasks import approve
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HELD = 300


async def _post(caller, arguments):
    """Send a call on a connection of its own, and return an awaitable of its answer."""
    address, params = urlsplit(caller.url), {"name": "refund", "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    request = httpx.Request("POST", caller.url, json=body, headers=caller.headers)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(f"POST {address.path} HTTP/1.1\r\n{head}Connection: close\r\n\r\n".encode())
    writer.write(request.content)

    async def answer():
        reply = await reader.read()
        writer.close()
        return Answer(json.loads(reply.partition(b"\r\n\r\n")[2])["result"])

    return asyncio.create_task(answer())


def test_hundreds_of_held_calls_take_no_threads_and_each_gets_its_answer(
    commands, watchdog, target, policy, tmp_path, order, paid
):
    web = commands.web(COUNTERFOIL_RATE_LIMIT="0")
    served = Served(web, shop_entry(target, hold=45))
    start_worker(commands, tmp_path, served)
    policy(served.ask_rule())
    caller, pending = served.caller(), Approval.objects.filter(agent=served.name, status="pending")

    def while_held():
        until(lambda: pending.count() == 3, "the requests")
        assert caller.call("refund", order=order, amount=1).text == "re_1"
        assert max(process.num_threads() for process in psutil.Process(web.pid).children()) < 20
        approve(pending.earliest("created_at"))

    async def run(_):
        amounts = [101 + number % 3 for number in range(HELD)]
        held = [await _post(caller, {"order": order, "amount": amount}) for amount in amounts]
        await asyncio.to_thread(while_held)
        answers = asyncio.as_completed(held)
        approved = [await next(answers) for _ in range(HELD // 3)]
        web.popen.send_signal(signal.SIGTERM)  # A server that stops first answers what it holds.
        return approved, [await answer for answer in answers]

    caller.mode = "legacy"
    approved, others = caller.using(run)
    assert all(answer.text.startswith("re_2") for answer in approved)
    assert {answer.status for answer in others} == {"pending"} and len(paid()) == 2
