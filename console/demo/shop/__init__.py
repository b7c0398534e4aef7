"""A stand-in for payments, a helpdesk, a blog and suppliers: its own process, with its own books.

It knows nothing of the ledger and ignores idempotency keys, so a request sent twice is paid twice.
"""
