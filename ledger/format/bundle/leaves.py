"""Checks a bundle's headers as a range of the log's leaves, and sorts them by chain on disk."""

import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime

from ledger.format.bundle import layout
from ledger.format.bundle.archive import Archive
from ledger.format.events import SYSTEM, Damaged, parse_header
from ledger.format.findings import Findings
from ledger.format.records import Malformed
from ledger.format.streams import Row
from ledger.format.tlog import merkle
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.merkle import Frontier

# Only a hint for sorting. Each header is parsed later, and must agree with it.
_PLACE = re.compile(rb'"seq":([0-9]{1,18}),"task":(?:null|"([0-9a-f-]{36})")')


class Leaves:
    """After `read`, `roots` has the tree's root at the range's end and at the size asked for."""

    def __init__(self, archive: Archive, found: Findings, ids: layout.ChainRange) -> None:
        self._archive, self._found, self._ids = archive, found, ids
        self._scratch = sqlite3.connect("")  # A private file, which is gone when this process is.
        self._scratch.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; PRAGMA temp_store = FILE;"
            "CREATE TABLE header (chain, seq, line, leaf)"
        )
        self.roots: dict[int, bytes] = {}
        self.last_at: datetime | None = None

    def close(self) -> None:
        self._scratch.close()

    def read(self, manifest: layout.Manifest, at: Checkpoint, size: int | None) -> Iterator[Row]:
        """Return each header's chain, seq, line in headers.jsonl (or None) and bytes, sorted."""
        lines = self._archive.lines(layout.HEADERS)
        if manifest.range and not self._ids.low:
            lines = self._hashed(lines, manifest, at, size)
        context = self._archive.lines(layout.CONTEXT)
        for name, source in ((layout.HEADERS, lines), (layout.CONTEXT, context)):
            rows = self._placed(name, source)
            self._scratch.executemany("INSERT INTO header VALUES (?, ?, ?, ?)", rows)
        return self._scratch.execute("SELECT * FROM header ORDER BY chain, seq")

    def _placed(self, name: str, lines: Iterator[bytes]) -> Iterator[Row]:
        system, listed = str(SYSTEM), name == layout.HEADERS
        low, high = self._ids
        for number, line in enumerate(lines, 1):
            if match := _PLACE.search(line):
                chain = match[2].decode() if match[2] else system
                if low <= chain < high or chain == system:
                    yield chain, int(match[1]), number if listed else None, line
            else:
                detail = f"line {number} of {name} is no header"
                self._found.add(Damaged(SYSTEM, None, "file", detail))

    def _hashed(
        self, lines: Iterator[bytes], manifest: layout.Manifest, at: Checkpoint, size: int | None
    ) -> Iterator[bytes]:
        """Pass the lines through, and at their end check that they lead to the checkpoint."""
        span, scope = manifest.range, manifest.scope
        assert span
        try:
            frontier = Frontier(span.start, [bytes.fromhex(hash) for hash in span.frontier])
        except ValueError:
            raise Damaged(SYSTEM, None, "tree", "the frontier does not fit the range") from None
        first = line = b""
        for line in lines:
            if frontier.size == size:
                self.roots[size] = frontier.root
            frontier.append(merkle.leaf_hash(line))
            first = first or line
            yield line
        self.roots[frontier.size] = frontier.root
        path = [bytes.fromhex(hash) for hash in span.consistency]
        if frontier.size != span.end:
            counts = f"{frontier.size - span.start:,} headers of the {span.end - span.start:,}"
            self._fault(f"{layout.HEADERS} has {counts} in its range")
        elif not merkle.check_consistency(span.end, frontier.root, at.size, at.root, path):
            self._fault("the headers are not those that were signed, or not in that order")
        else:
            # The range must reach past both ends of the period, or a match could lie outside it.
            begin, end = _time(first), _time(line)
            if span.start and not (begin and scope.start and scope.start - begin >= layout.MARGIN):
                self._fault("the range begins too late to hold all of the period")
            if span.end == at.size:
                self.last_at = end
            elif not (end and scope.end and end - scope.end >= layout.MARGIN):
                self._fault("the range ends too early to hold all of the period")

    def _fault(self, detail: str) -> None:
        self._found.add(Damaged(SYSTEM, None, "tree", detail))


def _time(line: bytes) -> datetime | None:
    try:
        return parse_header(line).at
    except Malformed:
        return None
