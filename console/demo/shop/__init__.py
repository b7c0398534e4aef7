"""A stand-in for a payments provider and a helpdesk: its own process, with its own books.

It knows nothing of the ledger and ignores idempotency keys, so a request sent twice is paid twice.
"""
