"""The shop as an ordinary MCP server, which knows nothing of Counterfoil. See ../mcp.json."""

import os

import httpx
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

READ_ONLY = ToolAnnotations(read_only_hint=True)

server = MCPServer("shop", instructions="Look an order up before you refund it.")
shop = httpx.Client(base_url=os.environ["DEMO_SHOP_URL"], trust_env=False, timeout=None)


def _get(book: str, ticket: str) -> list[dict[str, str]]:
    response = shop.get(f"/{book}", params={"ticket": ticket})
    if response.status_code == 404:
        raise ToolError("The shop refused it: there is no such ticket.")
    return list(response.raise_for_status().json())


def _post(book: str, **fields: str) -> str:
    response = shop.post(f"/{book}", json=fields)
    if response.status_code == 400:
        raise ToolError(f"The shop refused it: {response.reason_phrase}")
    return str(response.raise_for_status().json()["id"])


@server.tool(annotations=READ_ONLY)
def look_up_order(ticket: str) -> dict[str, str]:
    """Get the order behind a ticket, with its total and what went wrong."""
    return _get("orders", ticket)[0]


@server.tool(annotations=READ_ONLY)
def list_refunds(ticket: str) -> str:
    """List what has been refunded for a ticket."""
    lines = [f"{entry['id']}: {entry['amount']}" for entry in _get("refunds", ticket)]
    return "\n".join(lines) or "No refunds."


@server.tool()
def refund_order(ticket: str, amount: float) -> str:
    """Pay money back to the customer. Returns the refund's id."""
    order = look_up_order(ticket)
    if not 0 < amount <= float(order["total"]):
        raise ToolError(f"The shop refused it: a refund is from 0.01 to {order['total']}.")
    fields = {"charge": order["charge"], "amount": f"{amount:.2f}", "reference": "MCP"}
    return _post("refunds", ticket=ticket, **fields)


@server.tool()
def message_customer(ticket: str, text: str) -> str:
    """Send the customer a message. Returns its id."""
    return _post("messages", ticket=ticket, text=text)


if __name__ == "__main__":
    server.run()
