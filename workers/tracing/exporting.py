"""The watchdog's duty that sends spans to the collector.

The follower's cursor moves only once the collector has taken a batch, so spans wait in the ledger
while it is down. Nothing else waits with them: the duty has its own thread and its own lock, and
until the collector answers again it is only sent empty batches, outside any transaction.
"""

import contextlib
import logging
import time
from collections import defaultdict
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from counterfoil import Retry
from counterfoil.hosting import backoff, trace_resource
from ledger.format import events
from ledger.format.events import Damaged, Event
from ledger.store import clock, database, keyfile
from ledger.store.following import EventBatch, Follower
from workers.tracing import spans

log = logging.getLogger(__name__)

LEAVES = 2000
OLDEST = timedelta(days=1)
"""Older spans are left out, so turning tracing on again does not send all that it missed."""
TRIES = Retry(5, delay=1, max_delay=60)
"""A batch is dropped if a collector that does answer has refused it this often."""


class SpanExport:
    def __init__(self) -> None:
        self._follower = Follower("traces", spans.TYPES)
        self._exporter, self._resource = OTLPSpanExporter(), trace_resource()
        self._failures = self._refusals = 0
        self._next_try = 0.0
        self._follower.skip_the_past()

    def __call__(self) -> bool:
        """Send one batch. Returns whether there are more events to look at."""
        if time.monotonic() < self._next_try or (self._failures and not self._send([])):
            return False
        with database.brief_transaction():
            if not self._follower.try_lock():
                return False
            batch = self._follower.take(LEAVES)
            made = self._spans_of(batch)
            if made and not self._send(made):
                self._refusals += 1
                if self._refusals < TRIES.attempts:
                    transaction.set_rollback(True)
                    return False
                log.warning("The collector keeps refusing %d spans, so they are lost.", len(made))
        self._failures = self._refusals = 0
        return batch.more

    def _send(self, made: list[ReadableSpan]) -> bool:
        if self._exporter.export(made) is SpanExportResult.SUCCESS:
            return True
        if not self._failures:
            log.warning("The collector is not taking traces. They wait for it for up to a day.")
        self._failures += 1
        self._next_try = time.monotonic() + backoff(TRIES, self._failures)
        return False

    def _spans_of(self, batch: EventBatch) -> list[ReadableSpan]:
        """Damaged events get no span. It is for verification to report them."""
        endings: dict[UUID, list[Event]] = defaultdict(list)
        oldest, made = clock.now() - OLDEST, list[ReadableSpan]()
        for chain, stored in batch.events:
            with contextlib.suppress(Damaged):
                if (event := events.read(keyfile.keys(), chain, stored)).header.at > oldest:
                    endings[chain].append(event)
        for task, of_task in endings.items():
            with contextlib.suppress(Damaged):
                made += spans.TaskSpans(task, of_task, self._resource)
        return made
