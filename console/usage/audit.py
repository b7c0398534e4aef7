from console.usage.base import Command

COMMANDS: dict[str, Command] = {
    "verify": ("audit.verify", "Check the ledger. Exit 0 intact, 1 not, 2 could not check.", []),
}
GROUPS: dict[str, str] = {}
