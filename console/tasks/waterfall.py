"""Lays a task's spans out on one axis, on which long idle gaps are folded short."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise

from console.http.pages import times
from console.tasks import spans
from console.tasks.spans import Span
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.store import clock
from ledger.viewing import timeline

EVENTS = 120
_MOST_TRACKS = 24
_MOST_LABELS = 5
_THINNEST = 0.3
_IDLE = ("queued", "waiting", "paused", "blocked", "awaiting_approval", "in_doubt")
_KEY = {"step": "Step", "model": "Model call", "succeeded": "Succeeded", "failed": "Failed"}
_KEY |= {
    "in_flight": "In flight",
    "no_outcome": "In flight, with no outcome",
    "in_doubt": "In doubt",
}
_WORDS = {"model": "model call", "no_outcome": "in flight, with no outcome"}


@dataclass(frozen=True)
class Bar:
    """`x` and `width` are percentages."""

    x: float
    width: float
    words: str
    state: str = ""
    link: str = ""

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 2)


@dataclass(frozen=True)
class Waterfall:
    first: int
    last: int
    start: datetime
    end: datetime
    totals: list[tuple[str, str]]
    own: list[Bar]
    tracks: list[tuple[str, list[Bar]]]  # One for each name, and more where its calls overlap.
    more: int
    folds: list[Bar]

    @property
    def key(self) -> list[tuple[str, str]]:
        """The legend for the calls' colours. The totals already explain the task's own track."""
        drawn = {bar.state for _, bars in self.tracks for bar in bars}
        return [(state, words) for state, words in _KEY.items() if state in drawn]

    @property
    def labelled(self) -> list[Bar]:
        return self.folds if len(self.folds) <= _MOST_LABELS else []


class Axis:
    """Maps a time to a percentage of the width.

    An idle gap that is longer than a second, and than half of all the busy time, is drawn at a
    fixed width. Otherwise a day's wait for approval would squeeze every call to nothing.
    """

    def __init__(self, all: Sequence[Span]) -> None:
        start, end = min(span.start for span in all), max(span.end for span in all)
        busy = _merged((span.start, span.end) for span in all if span.state not in _IDLE)
        edges = [start, *(edge for period in busy for edge in period), end]
        gaps = list(zip(edges[::2], edges[1::2], strict=True))
        worked = max(sum(_seconds(*period) for period in busy), 0.001)
        self.folded = [gap for gap in gaps if _seconds(*gap) > max(worked / 2, 1)]
        short = _seconds(start, end) - sum(_seconds(*gap) for gap in self.folded)
        fold = max(short, 0.001) * min(0.25, 1.5 / max(len(self.folded), 1))
        self._edges = sorted({start, end, *(edge for gap in self.folded for edge in gap)})
        widths = [fold if p in self.folded else _seconds(*p) for p in pairwise(self._edges)]
        self._at = [100 * x / (sum(widths) or 1) for x in accumulate(widths, initial=0.0)]

    def at(self, moment: datetime) -> float:
        i = bisect_right(self._edges, moment) - 1
        if i + 1 == len(self._edges):
            return self._at[i]
        share = (moment - self._edges[i]) / (self._edges[i + 1] - self._edges[i])
        return self._at[i] + share * (self._at[i + 1] - self._at[i])

    def place(self, start: datetime, end: datetime) -> tuple[float, float]:
        width = max(self.at(end) - self.at(start), _THINNEST)
        return round(min(self.at(start), 100 - width), 2), round(width, 2)


def of(task: Task, last: int, link: Callable[[int], str]) -> Waterfall | None:
    """Draw only the `EVENTS` events up to `last`, so a long task costs no more than a short one."""
    after = max(last - EVENTS, 0)
    events = [entry.event for entry in timeline.outline(task, after, last - after) if entry.event]
    if len(events) < 2:
        return None
    now = events[-1].header.at
    if last == task.seq and not task.ended:
        now = max(now, clock.now())
    ids = {event.facts.intent for event in events if isinstance(event.facts, f.IntentFacts)}
    tools = dict(Intent.objects.filter(id__in=ids).values_list("id", "tool"))
    own, calls = spans.statuses(events, now), list(spans.calls(events, tools, now))
    if not own:
        return None
    axis, tracks = Axis([*own, *calls]), _tracks(calls)

    def bar(span: Span) -> Bar:
        words = _WORDS.get(span.state, span.state.replace("_", " "))
        words = f"{words.capitalize()}, {times.until(span.start, span.end)}"
        return Bar(*axis.place(span.start, span.end), words, span.state, link(span.seq))

    totals: Counter[str] = Counter()
    for span in own:
        totals[span.state] += round(_seconds(span.start, span.end) * 1000)
    return Waterfall(
        after + 1,
        last,
        own[0].start,
        max(span.end for span in (*own, *calls)),
        [(state, times.length(ms / 1000)) for state, ms in totals.items()],
        list(map(bar, own)),
        [(track[0].name, list(map(bar, track))) for track in tracks[:_MOST_TRACKS]],
        max(len(tracks) - _MOST_TRACKS, 0),
        [Bar(*axis.place(*gap), times.until(*gap)) for gap in axis.folded],
    )


def _tracks(calls: Iterable[Span]) -> list[list[Span]]:
    named: dict[str, list[list[Span]]] = {}
    for span in sorted(calls, key=lambda span: (span.start, span.end)):
        tracks = named.setdefault(span.name, [])
        # A step's length is recorded in whole milliseconds.
        free = (track for track in tracks if _seconds(span.start, track[-1].end) <= 0.001)
        if track := next(free, None):
            track.append(span)
        else:
            tracks.append([span])
    return [track for tracks in named.values() for track in tracks]


def _merged(periods: Iterable[tuple[datetime, datetime]]) -> list[tuple[datetime, datetime]]:
    merged: list[tuple[datetime, datetime]] = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _seconds(start: datetime, end: datetime) -> float:
    return (end - start).total_seconds()
