"""Matching a provider's statement against the ledger, and explaining what differs."""
