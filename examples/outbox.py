"""A text file that stands in for the outside world. Each line is one effect."""

import os
from pathlib import Path


def _path() -> Path:
    return Path(os.environ.get("EXAMPLES_OUTBOX", "outbox.txt"))


def write(line: str) -> None:
    with _path().open("a", encoding="utf-8") as file:
        file.write(" ".join(line.split()) + "\n")


def lines() -> list[str]:
    return _path().read_text("utf-8").splitlines() if _path().exists() else []


def clear() -> None:
    _path().unlink(missing_ok=True)
