from console.usage.base import Command
from console.usage.running import apps

COMMANDS: dict[str, Command] = {
    "replay": ("tasks.replay", "List the unfinished tasks that new code would block.", [apps]),
}
GROUPS: dict[str, str] = {}
