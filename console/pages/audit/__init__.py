"""The pages of auditors: the ledger's standing, exports, the system chain, and proofs."""
