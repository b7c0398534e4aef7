"""Running totals for caps and rate limits, which someone without the keys cannot lower.

`total` is the arithmetic, `storage` keeps totals in the database, and `sent_calls` reads the
calls from the events when a total must be counted afresh. `rates` uses them for a tool's rate
limit, and `approvals.policy.caps` for a rule's cap.
"""
