from console.usage.base import Command

COMMANDS: dict[str, Command] = {}
GROUPS: dict[str, str] = {}
