"""What verifying needs from caps and rate limits, whose package the ledger cannot import.

`workers.apps` fills these in when Django starts.
"""

from collections.abc import Callable, Iterable

from ledger.format.events import Damaged

check_totals: Callable[[], Iterable[Damaged]]
"""Called in a snapshot, to compare the running totals with the events."""

rebuild_totals: Callable[[], bool]
"""Counts the faulty ones again, and returns whether there was any."""
