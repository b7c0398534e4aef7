"""The state machine's tools: each way to recover, with and without approval."""

import counterfoil as cf
from counterfoil import codec
from counterfoil.protocol import ApprovalGate, ToolCall

KEY_LIFETIME = 600


def _tool(name, readback=False, **options):
    def pay(amount: int) -> str:
        raise AssertionError("The state machine plays the tool.")

    tool = cf.tool(name=name, timeout=50, settle=10, retry=cf.Retry(3, delay=0), **options)(pay)
    if readback:
        tool.readback(lambda: cf.Inconclusive())
    return tool


TOOLS = {
    tool.name: tool
    for tool in (
        _tool("plain"),
        _tool("readback", readback=True),
        _tool("idempotent", idempotent=KEY_LIFETIME),
        _tool("both", idempotent=KEY_LIFETIME, readback=True),
        _tool("gated", approval=cf.Approval()),
        _tool("gated_readback", readback=True, approval=cf.Approval(quorum=2)),
        _tool("expiring", idempotent=KEY_LIFETIME, approval=cf.Approval(expires=100)),
    )
}


@cf.agent
def payer() -> None:
    raise AssertionError("The state machine plays the agent.")


def call_of(name, address):
    tool = TOOLS[name]
    gate = tool.approval and ApprovalGate(tool.approval.quorum, tool.approval.expires)
    hooks = frozenset(tool.document()["behaviour"]["hooks"])
    copied = ("name", "timeout", "retry", "secret", "version", "settle", "idempotent_for")
    return ToolCall(
        address=address,
        arguments=codec.encode({"amount": 100}),
        gate=gate,
        declared=gate,
        hooks=hooks,
        **{option: getattr(tool, option) for option in copied},
        **dict.fromkeys(["key", "key_lifetime", "note", "cause", "rate", "undoes"]),
    )
