"""The target as an MCP server, on the official library. The campaign puts a gateway before it."""

import asyncio
import os
import time
from typing import Any

import httpx
from mcp.server import MCPServer
from mcp_types import CallToolResult, TextContent, Tool, ToolAnnotations

from benchmarks.chaos import terms

target = httpx.Client(
    base_url=os.environ["CHAOS_TARGET"], timeout=None, trust_env=False, verify=False
)
PAYMENT = {
    "type": "object",
    "properties": {"line": {"type": "string"}, "amount": {"type": "integer"}},
}


class Bank(MCPServer):
    async def list_tools(self) -> list[Tool]:
        reads = ToolAnnotations(read_only_hint=True)
        find = Tool(name="find", input_schema={"type": "object"}, annotations=reads)
        return [find, *(Tool(name=name, input_schema=PAYMENT) for name in terms.MCP_TOOLS)]

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        meta = context.request_context.meta
        body = {"key": meta["counterfoil/key"]}
        if name != "find":
            sender = {"pid": os.getpid(), "clock": time.time()}
            body |= {"tool": name, "attempt": meta["counterfoil/attempt"], **arguments, **sender}
        path = "/find" if name == "find" else "/pay"
        reply = await asyncio.to_thread(target.post, path, json=body)
        text = TextContent(type="text", text=str(reply.json() or "nothing"))
        return CallToolResult(content=[text], is_error=reply.is_error)


if __name__ == "__main__":
    Bank(terms.MCP_SERVER).run()
