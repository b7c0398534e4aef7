"""What the shop really did, in SQLite. An entry is on disk before anyone is told of it."""

import sqlite3
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

BookEntry = dict[str, str]

FIELDS = {
    "refunds": ("ticket", "charge", "amount", "reference"),
    "tickets": ("ticket", "status"),
    "messages": ("ticket", "text"),
    "articles": ("slug", "title", "text", "reference"),
    "reservations": ("item", "supplier", "held"),
    "purchases": ("item", "supplier", "quantity", "total", "reference"),
    "notices": ("text",),
}
"""Each book's fields. The first says what an entry is about."""
_PREFIXES = dict(zip(FIELDS, ("re", "tk", "msg", "art", "res", "po", "nt"), strict=True))
_LATEST_ONLY = ("tickets", "reservations")


class Books:
    """Only names from `FIELDS` are ever put into a statement's text."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        for book, fields in FIELDS.items():
            columns = ", ".join(f"{field} TEXT NOT NULL" for field in fields)
            self._db.execute(
                f"CREATE TABLE IF NOT EXISTS {book} (id INTEGER PRIMARY KEY, {columns}, at TEXT)"
            )

    def add(self, book: str, fields: Mapping[str, str]) -> BookEntry:
        """Add an entry. A ticket's status or an item's reservation replaces the one before it."""
        now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        entry = {name: fields[name] for name in FIELDS[book]} | {"at": now}
        marks = ", ".join(f":{name}" for name in entry)
        with self._lock, self._db:
            if book in _LATEST_ONLY:
                about = FIELDS[book][0]
                self._db.execute(f"DELETE FROM {book} WHERE {about} = :{about}", entry)
            added = self._db.execute(f"INSERT INTO {book} VALUES (NULL, {marks})", entry)
        return {"id": f"{_PREFIXES[book]}_{added.lastrowid}", **entry}

    def find(self, book: str, wanted: Mapping[str, str]) -> list[BookEntry]:
        """The entries that have these values, oldest first."""
        tests = "".join(f" AND {name} = :{name}" for name in FIELDS[book] if name in wanted)
        with self._lock:
            rows = self._db.execute(f"SELECT * FROM {book} WHERE 1{tests} ORDER BY id", wanted)
            return [{**row, "id": f"{_PREFIXES[book]}_{row['id']}"} for row in rows]
