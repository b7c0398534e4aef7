"""What the agents, the target and the checker agree on."""

SETTLE = 2.0
"""The longest that the target takes to act on a request whose sender has stopped."""
TIMEOUT = 4.0
LEASE = 3.0

APPROVERS = ("first-approver", "second-approver")
ACCOUNTS = {"operator": "admin", "service": "service", **dict.fromkeys(APPROVERS, "approver")}

MCP_SERVER = "bank"
MCP_TOOLS = ("plain", "readback", "gated")
MCP_CLIENTS = tuple(f"mcp-client-{number}" for number in range(1, 7))
ACCOUNTS |= dict.fromkeys(MCP_CLIENTS, "service")

HONOURS_KEY = ("idempotent", "gated_idempotent")
"""The target pays every other request, however often it has seen its key."""
QUORUM = {"gated": 1, "gated_readback": 1, "gated_idempotent": 1, "gated_twice": 2}

NEGLECTED = "neglected"
"""People leave a line that ends in this alone, so that it must end on the attention page."""
