"""The log that the keeper and PostgreSQL share, and the lines of it that explain a failure."""

import textwrap
from pathlib import Path

from console.install.embedded.errors import EmbeddedError

ROTATION_BYTES = 10_000_000
EXCERPT_BYTES = 8_000
EXCERPT_LINES = 12


class Excerpt:
    """Whatever is written to a log from now on."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._start = _size(log)

    def error(self, problem: str) -> EmbeddedError:
        lines = [line for line in self._read().splitlines() if line.strip()][-EXCERPT_LINES:]
        if not lines:
            return EmbeddedError(f"{problem} See {self._log}.")
        quoted = textwrap.indent("\n".join(lines), "    ")
        return EmbeddedError(f"{problem} Its log, {self._log}, says:\n{quoted}")

    def _read(self) -> str:
        if not self._log.exists():
            return ""
        with self._log.open("rb") as file:
            file.seek(max(self._start, _size(self._log) - EXCERPT_BYTES))
            return file.read().decode(errors="replace")


def rotate(log: Path) -> None:
    if _size(log) > ROTATION_BYTES:
        log.replace(log.with_suffix(".log.1"))


def _size(log: Path) -> int:
    return log.stat().st_size if log.exists() else 0
