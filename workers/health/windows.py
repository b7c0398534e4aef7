"""The periods that figures cover. Each is a series of equal buckets, the last still filling."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

EVER = 0
"""Used as a bucket's length to mean the one bucket that covers all time."""


@dataclass(frozen=True)
class Window:
    name: str
    title: str
    seconds: int
    """The length of a bucket. Buckets are counted from 1970 in UTC."""
    buckets: int

    @property
    def step(self) -> timedelta:
        return timedelta(seconds=self.seconds)

    def starts(self, now: datetime) -> list[datetime]:
        last = datetime.fromtimestamp(now.timestamp() // self.seconds * self.seconds, UTC)
        return [last - self.step * back for back in reversed(range(self.buckets))]


WINDOWS = {
    window.name: window
    for window in (
        Window("1h", "1 hour", 300, 12),
        Window("24h", "24 hours", 3600, 24),
        Window("7d", "7 days", 6 * 3600, 28),
        Window("30d", "30 days", 86_400, 30),
        Window("90d", "90 days", 3 * 86_400, 30),
    )
}
FINEST, USUAL, LONGEST = WINDOWS["1h"], WINDOWS["24h"], WINDOWS["90d"]
