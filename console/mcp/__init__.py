"""The MCP gateway as clients and people see it: `/mcp/NAME`, and its part of the Agents page."""
