"""Running totals for caps and rate limits, which someone without the keys cannot lower.

`total` is the arithmetic, and `storage` keeps totals in the database. `rates` uses them for a
tool's rate limit, and `approvals.policy.caps` for a rule's cap. When a total must be counted
afresh, `ledger.store.sent_calls` reads the calls from the events.
"""
