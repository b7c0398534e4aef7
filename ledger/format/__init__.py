"""The ledger's format and meaning, with no database, clock or settings."""
