"""Audit bundles from the live ledger: asking for one, writing it, and keeping it for a while."""
