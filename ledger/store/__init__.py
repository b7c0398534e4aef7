"""The ledger in PostgreSQL: the one writer, checked reading, and all SQL on its tables."""
