import argparse
import contextlib
from collections.abc import Callable

Flags = Callable[[argparse.ArgumentParser], None]

Command = tuple[str, str, list[Flags]]
"""Its function in `console.commands`, which takes its flags by name; its help; its flags."""


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (number := int(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")

    return read
