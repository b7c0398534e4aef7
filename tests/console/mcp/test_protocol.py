"""Who may use /mcp/NAME, what it says to a bad request, and the stdio bridge."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from mcp import Client, StdioServerParameters

from console.mcp import endpoint
from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from tests.support.processes import COUNTERFOIL
from tests.support.tasks import account

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def bearer(holder):
    return {"Authorization": f"Bearer {tokens.add_token(COMMAND_LINE, holder)}"}


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def test_only_the_service_role_on_that_agent_gets_in(served, caller):
    assert caller.post("ping").json() == {"jsonrpc": "2.0", "id": 1, "result": {}}
    unknown = caller.post("ping", headers={"Authorization": "Bearer wrong"})
    assert unknown.status_code == 401 and "Bearer" in unknown.headers["WWW-Authenticate"]
    for holder in (account("admin"), account("service", agents=["another"])):
        refused = caller.post("tools/list", headers=bearer(holder))
        assert refused.status_code == 403 and "service role" in refused.json()["error"]["message"]
    caller.url += "x"
    assert caller.post("ping", headers=bearer(account("service"))).status_code == 404


def test_a_token_that_is_revoked_while_its_call_is_held_gets_no_result(caller, target, order, paid):
    hold = target.hold(order, "after")
    params = {"name": "refund", "arguments": {"order": order, "amount": 5}}
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(caller.post, "tools/call", params)
        assert hold.pid
        tokens.revoke_token(COMMAND_LINE, tokens.with_secret(caller.token).id)
        time.sleep(endpoint.TRUSTED_FOR)
        hold.release()
    assert (reply.result().status_code, reply.result().json()["id"]) == (401, 1)
    assert "The call may have been made" in reply.result().json()["error"]["message"]

    # The caller never heard of the refund, so it cannot mean a second one, even after another.
    caller.token = tokens.add_token(COMMAND_LINE, caller.account)
    caller.call("refund", order=order, amount=1)
    assert caller.call("refund", order=order, amount=5).status == "done_earlier"
    assert paid() == [5, 1]


def test_another_sites_page_is_refused(caller):
    assert caller.post("ping", headers={"Origin": "http://other.example"}).status_code == 403
    assert caller.post("ping", headers={"Origin": "null"}).status_code == 403
    assert caller.post("ping", headers={"Origin": "http://localhost:6274"}).status_code == 200


def test_bad_requests_get_json_rpc_errors(caller):
    headers = caller.headers | {"Content-Type": "application/json"}
    with httpx.Client(headers=headers, trust_env=False, verify=False) as http:
        assert refusal(http.post(caller.url, content=b"{")) == (400, -32700)
        assert refusal(http.post(caller.url, json=[])) == (400, -32600)
        assert http.get(caller.url).status_code == http.delete(caller.url).status_code == 405
        notice = b'{"jsonrpc": "2.0", "method": "notifications/initialized"}'
        assert http.post(caller.url, content=iter([notice])).status_code == 202  # In chunks.
    assert refusal(caller.post("tools/call", {"name": "refund", "arguments": 3})) == (200, -32602)
    assert refusal(caller.post("resources/list")) == (200, -32601)
    assert refusal(caller.post("ping", headers={"MCP-Protocol-Version": "1999"})) == (400, -32022)


def test_the_newer_protocols_headers_must_match_the_body(caller, order, paid):
    params = {"name": "refund", "arguments": {"order": order, "amount": 1}, "_meta": META}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call"}
    for name in ({}, {"Mcp-Name": "find_refund"}):
        assert refusal(caller.post("tools/call", params, headers | name)) == (400, -32020)
    assert paid() == []
    ping = caller.post("ping", {"_meta": META}, headers | {"Mcp-Method": "ping"})
    assert refusal(ping) == (404, -32601)


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ([str(COUNTERFOIL), "bridge"], "legacy"),
        ([sys.executable, "-m", "counterfoil.bridge"], "auto"),
    ],
)
def test_the_bridge_serves_a_stdio_client(caller, order, paid, command, mode):
    program, *args = *command, caller.url
    env = {"COUNTERFOIL_TOKEN": caller.token}
    stdio = StdioServerParameters(command=program, args=args, env=env)
    caller.connect = lambda: Client(stdio, mode=mode)

    async def twice(client):
        calls = [await client.call_tool("refund", {"order": order, "amount": 5}) for _ in range(2)]
        return [call.meta["counterfoil/status"] for call in calls]

    assert caller.using(twice) == ["done", "repeated"] and paid() == [5]


def test_the_bridge_says_what_it_lacks(commands, served):
    refused = commands.run("bridge", served.url)
    assert refused.returncode == 2 and "COUNTERFOIL_TOKEN" in refused.stderr
