"""Declares the commands and their flags. Nothing here imports Django, so `--help` is quick."""

from console.cli.flags import access, audit, erasure, names, policy, running, schedules, tasks
from console.cli.flags.base import Command

_SUBJECTS = (running, tasks, schedules, names, policy, access, audit, erasure)

COMMANDS: dict[str, Command] = {k: v for s in _SUBJECTS for k, v in s.COMMANDS.items()}
GROUPS: dict[str, str] = {k: v for s in _SUBJECTS for k, v in s.GROUPS.items()}
