"""Walks several sorted streams of rows together, holding one row of each at a time."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

Row = tuple[Any, ...]


def by_key(*sorted_rows: Iterable[Row]) -> Iterator[tuple[Any, list[Iterator[Row]]]]:
    """Each first column that any stream has, with each stream's rows for it.

    Rows that the caller leaves unread are skipped.
    """
    streams = [groupby(rows, itemgetter(0)) for rows in sorted_rows]
    groups = [next(stream, None) for stream in streams]
    while keys := [group[0] for group in groups if group]:
        key = min(keys)
        yield key, [group[1] if group and group[0] == key else iter(()) for group in groups]
        for number, group in enumerate(groups):
            if group and group[0] == key:
                groups[number] = next(streams[number], None)
