"""Events of the system chain about the ledger's own integrity."""
