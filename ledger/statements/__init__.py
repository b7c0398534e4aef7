"""Compares a provider's statement with the calls of a tool, and keeps what differs.

`tables` and `rows` read the file, `calls` reads the ledger, and `comparing` pairs the two.
`matches` records the outcome, and `differences` follows each one until it is explained.

A match is recorded as a finished task of the agent `AGENT`, which no worker runs. So it is sealed,
verified, exported, held and erased as any task is, and roles and retention are set by that name.
It stores the statement's side of each difference, and never a copy of a call's payload.
"""

AGENT = "counterfoil.statements"
