"""The database's time, which is the only time that events, leases and deadlines use.

Between readings it is advanced by the monotonic clock, so this machine's date never matters.
"""

import time
from datetime import UTC, datetime, timedelta

from ledger.store.database import query

_GOOD_FOR = 1.0
_reading: tuple[datetime, float] | None = None


def observe(database_time: datetime) -> None:
    global _reading
    _reading = (database_time.astimezone(UTC), time.monotonic())


def refresh() -> None:
    observe(query("SELECT ledger_now()")[0][0])


def now() -> datetime:
    if _reading is None or time.monotonic() - _reading[1] > _GOOD_FOR:
        refresh()
    assert _reading
    then, ticks = _reading
    return then + timedelta(seconds=time.monotonic() - ticks)
