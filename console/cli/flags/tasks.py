"""The commands and flags for tasks."""

from console.cli.flags.base import Command
from console.cli.flags.running import apps

COMMANDS: dict[str, Command] = {
    "replay": ("tasks.replay", "List the unfinished tasks that new code would block.", [apps]),
}
GROUPS: dict[str, str] = {}
