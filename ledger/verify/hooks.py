"""What verifying needs from limits and the register, whose packages the ledger cannot import.

`workers.apps` fills these in when Django starts.
"""

from collections.abc import Callable, Collection, Iterable
from uuid import UUID

from ledger.format.events import Damaged

check_totals: Callable[[], Iterable[Damaged]]
"""Called in a snapshot, to compare the running totals with the events."""

rebuild_totals: Callable[[], bool]
"""Counts the faulty ones again, and returns whether there was any."""

check_register_entries: Callable[[UUID, UUID, Collection[UUID]], Iterable[Damaged]]
"""Called in a snapshot with a range of tasks, and those of them that are known to be damaged."""

check_register_figures: Callable[[], Iterable[Damaged]]
"""Called in a snapshot, to compare the register's lists, counts and sums with its entries."""
