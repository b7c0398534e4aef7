"""The commands. `console.cli.main` first loads Django and, for most, opens the ledger."""
