"""An MCP server whose tools fail, which it reports as results with `isError`.

It serves HTTP if it is given a port, and otherwise stdio.
"""

import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from tests.support.target import ask, point

server = MCPServer("bank")


@server.tool()
def transfer(order: str, amount: str) -> str:
    """Pays, and then fails."""
    ask("refund", order=order, amount=amount, key="")
    raise RuntimeError("The bank did not answer.")


@server.tool()
def balance(order: str) -> str:
    """Only reads, and fails."""
    point(order, "balance")
    raise RuntimeError("The bank is shut.")


@server.tool()
def pay(order: str, amount: str) -> str:
    """Pays, unless the test has given it an error to report."""
    if error := point(order, "pay"):
        raise ToolError(error)
    ask("refund", order=order, amount=amount, key="")
    return "Paid."


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def statement(order: str) -> str:
    """Says that it only reads."""
    if error := point(order, "statement"):
        raise ToolError(error)
    return "All is well."


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
