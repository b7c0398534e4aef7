"""The world outside the ledger. Its books are a file of JSON lines, which every process appends to.

A process knows what it wrote itself, and learns the rest from `catch_up`. Only one writes at a
time, since the driver waits while a wave runs.
"""

import json
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """An effect, or the undoing of one. `key` is that of the call, for an operator to look up."""

    undoes: bool
    name: str
    receipt: str
    key: str = ""


@dataclass
class Account:
    """All that the world knows of one run of one program."""

    run: str
    source: str
    down: list[str]
    replayed: bool
    die_at: int | None
    entries: list[Entry] = field(default_factory=list)
    crossings: int = 0


class Target:
    def __init__(self, path: Path) -> None:
        self.accounts: dict[str, Account] = {}
        self.by_task: dict[str, Account] = {}
        self._file = path.open("a+b", buffering=0)
        self._read = 0
        self._lock = threading.RLock()

    def close(self) -> None:
        self._file.close()

    def catch_up(self) -> None:
        size = os.fstat(self._file.fileno()).st_size
        for line in os.pread(self._file.fileno(), size - self._read, self._read).splitlines():
            self._apply(*json.loads(line))
        self._read = size

    def write(self, kind: str, run: str, *details: Any) -> None:
        with self._lock:
            self._read += self._file.write(json.dumps([kind, run, *details]).encode() + b"\n")
            self._apply(kind, run, *details)

    def act(self, account: Account, name: str, key: str) -> str:
        """Have an effect, however often it is asked for, and return its receipt."""
        with self._lock:
            earlier = sum(entry.name == name and not entry.undoes for entry in account.entries)
            self.write("entry", account.run, False, name, receipt := f"{name} #{earlier + 1}", key)
            return receipt

    def cross(self, account: Account) -> None:
        """A request or a reply is on its way. If the run's plan says so, the worker dies here."""
        with self._lock:
            if account.die_at and account.crossings < account.die_at:
                self.write("crossing", account.run)
                if account.crossings == account.die_at:
                    os._exit(1)

    def _apply(self, kind: str, run: str, *details: Any) -> None:
        if kind == "account":
            self.accounts[run] = Account(run, *details)
            return
        account = self.accounts[run]
        if kind == "task":
            self.by_task[details[0]] = account
        elif kind == "mended":
            account.down = [name for name in account.down if name not in details]
        elif kind == "entry":
            account.entries.append(Entry(*details))
        elif kind == "crossing":
            account.crossings += 1
