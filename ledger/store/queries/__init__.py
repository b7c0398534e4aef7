"""SQL on the ledger's tables that other packages need, as typed functions, by subject."""
