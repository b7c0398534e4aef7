import argparse
import contextlib
import re
from collections.abc import Callable
from uuid import UUID

Flags = Callable[[argparse.ArgumentParser], None]

Command = tuple[str, str, list[Flags]]
"""Its function in `console.cli.commands`, which takes its flags by name; its help; its flags."""


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (number := int(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")

    return read


def task_id(text: str) -> str:
    """The digits of a task's id, or of its start. `finding.task_id` looks up the rest."""
    with contextlib.suppress(ValueError):
        return UUID(text.strip()).hex
    if re.fullmatch(r"[0-9a-f]{8,31}", start := text.strip().lower().replace("-", "")):
        return start
    raise argparse.ArgumentTypeError(f"{text!r} is not a task's id, or its first 8 characters")
