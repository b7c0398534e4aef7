"""An MCP server with one effect that takes no time."""

from mcp.server import MCPServer

server = MCPServer("bench")


@server.tool()
async def act(name: str) -> str:
    return name


if __name__ == "__main__":
    server.run()
