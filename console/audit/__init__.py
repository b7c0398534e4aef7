"""The duties and settings that keep the ledger provable."""
