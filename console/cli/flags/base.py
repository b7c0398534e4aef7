"""What the declarations of all commands share."""

import argparse
import contextlib
import re
from collections.abc import Callable
from uuid import UUID

Flags = Callable[[argparse.ArgumentParser], None]

Command = tuple[str, str, list[Flags]]
"""The name of a command's function in `console.cli.commands`, its help text and its flags."""


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (number := int(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")

    return read


def task_id(text: str) -> str:
    """Accept a task's id, or its first digits. The command then looks the task up."""
    with contextlib.suppress(ValueError):
        return UUID(text.strip()).hex
    if re.fullmatch(r"[0-9a-f]{8,31}", start := text.strip().lower().replace("-", "")):
        return start
    raise argparse.ArgumentTypeError(f"{text!r} is not a task's id, or its first 8 characters")
