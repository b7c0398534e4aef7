"""A gateway worker of a test's own, and clients for it."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from mcp import Client
from mcp.client.oauth import BearerAuth

from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from tests.support.processes import PROJECT
from tests.support.tasks import Run, account
from tests.support.waiting import unique, until
from workers.models import UpstreamStatus

API_KEY = "sk-test-4eC39HqLyjWDarjtT1zdp7dc"
SHOP = [sys.executable, "-m", "tests.console.mcp.upstream"]
READBACK = {
    "tool": "find_refund",
    "arguments": {"order": "{order}"},
    "found": "Refunded {amount} of {order}",
    "absent": "Nothing for {order}",
}
TOOLS = {
    "refund": {"refusals": ["card has been closed"]},
    "refund_checked": {"readback": READBACK, "settle": 0.5, "timeout": 6},
    "refund_once": {"key": "{order}"},
}


def shop_entry(target, changes="/absent", **settings):
    env = {"TEST_TARGET": target.url, "TEST_API_KEY": "${SHOP_KEY}", "TEST_CHANGES": str(changes)}
    ours = {"hold": 0.3, "tools": TOOLS} | settings
    command, *args = SHOP
    return {"command": command, "args": args, "cwd": str(PROJECT), "env": env, "counterfoil": ours}


class Served:
    """One upstream under a name of its own."""

    def __init__(self, web, entry, name=None):
        self.name, self.entry = name or unique("shop"), entry
        self.url = f"{web.url}/mcp/{self.name}"

    def caller(self, **options):
        return Caller(self, **options)

    def status(self, state="ready"):
        rows = UpstreamStatus.objects.filter(agent=self.name, state=state).order_by("since")
        return until(rows.last, f"the upstream to be {state}")

    def ask_rule(self, tool="refund*", when="amount > 100"):
        condition = f'when = "{when}"\n' if when else ""
        return f'[[rule]]\nname = "big"\ntool = "{self.name}.{tool}"\n{condition}then = "ask"\n'


def write_file(folder, *served):
    file = Path(folder, f"{unique('mcp')}.json")
    file.write_text(json.dumps({"mcpServers": {each.name: each.entry for each in served}}))
    return file


def start_worker(commands, folder, *served):
    worker = commands.start("worker", "--mcp", write_file(folder, *served), SHOP_KEY=API_KEY)
    worker.until(lambda: "The worker is running" in worker.output, "the gateway's worker")
    return worker


class Answer:
    """A tool's result, as JSON."""

    def __init__(self, result):
        self.result, meta = result, result.get("_meta", {})
        self.is_error = result.get("isError", False)
        self.text = "\n".join(block.get("text", "") for block in result["content"])
        self.status, self.url = meta.get("counterfoil/status"), meta.get("counterfoil/url")
        self.task = Run(meta["counterfoil/call"]) if "counterfoil/call" in meta else None

    def __repr__(self):
        return repr(self.result)


class Caller:
    """A service account that uses the official Python client, with a new connection each time."""

    def __init__(self, served, mode="auto", issuer=COMMAND_LINE, person=None):
        self.url, self.mode = served.url, mode
        self.account = account("service", agents=[served.name])
        self.token = tokens.add_token(issuer, self.account, person=person)
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def connect(self):
        return Client(self.url, auth=BearerAuth(self.token), mode=self.mode)

    def using(self, act):
        async def run():
            async with self.connect() as client:
                return await act(client)

        with ThreadPoolExecutor(1) as pool:  # Playwright may have left a loop in this thread.
            return pool.submit(asyncio.run, run()).result()

    def call(self, tool, **arguments):
        result = self.using(lambda client: client.call_tool(tool, arguments))
        return Answer(result.model_dump(by_alias=True, mode="json", exclude_none=True))

    def outcome(self, tool, **arguments):
        """Make the call again until it has ended, as the answers advise."""

        def ended():
            answer = self.call(tool, **arguments)
            return answer if answer.status not in ("pending", "in_doubt") else None

        return until(ended, "the call to end")

    def in_background(self, tool, **arguments):
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self.call, tool, **arguments)
        pool.shutdown(wait=False)
        return future

    def tools(self):
        return {tool.name: tool for tool in self.using(lambda client: client.list_tools()).tools}

    def post(self, method, params=None, headers=(), **options):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        options = {"timeout": 60, "trust_env": False, "verify": False} | options
        return httpx.post(self.url, json=body, headers=self.headers | dict(headers), **options)


def tasks_of(caller):
    return Task.objects.filter(starter=caller.account.actor_id).order_by("created_at")
