"""An MCP server on stdio whose tools fail, which it reports as results with `isError`."""

from mcp.server.mcpserver import MCPServer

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


server.run()
