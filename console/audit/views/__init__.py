"""The pages of auditors: the ledger's standing, search, exports, erasure, and proofs."""
