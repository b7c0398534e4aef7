"""Audit bundles: their format, the verifier, and the report. docs/ledger.md specifies them."""
