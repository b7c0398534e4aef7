"""Walks several sorted streams of rows together, holding one row of each at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

Row = tuple[Any, ...]


class _Stream:
    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = iter(rows)
        self.next = next(self._rows, None)

    def take(self, key: object) -> Iterator[Row]:
        while (row := self.next) is not None and row[0] == key:
            self.next = next(self._rows, None)
            yield row


def by_key(*sorted_rows: Iterable[Row]) -> Iterator[tuple[Any, list[Iterator[Row]]]]:
    """Each first column that any stream has, with each stream's rows for it.

    Rows that the caller leaves unread are skipped.
    """
    streams = [_Stream(rows) for rows in sorted_rows]
    while keys := [stream.next[0] for stream in streams if stream.next is not None]:
        key = min(keys)
        groups = [stream.take(key) for stream in streams]
        yield key, groups
        for group in groups:
            deque(group, maxlen=0)
