"""Which events the watchdog's duty sends, and what it does about a batch that is refused."""

from datetime import timedelta

import pytest

from ledger.models import FollowerCursor, Unsealed
from tests.support.waiting import unique, until
from tests.workers.tracing.collector import Collector
from workers.tracing import exporting


@pytest.fixture
def collector(ledger, monkeypatch):
    monkeypatch.setattr(exporting, "backoff", lambda retry, failures: 0)
    with Collector() as collector:
        for name, value in collector.environment.items():
            monkeypatch.setenv(name, value)
        FollowerCursor.objects.filter(follower="traces").delete()
        yield collector


@pytest.fixture
def end_a_task(shop):
    def end():
        task = shop.start(unique("order"))
        task.result()
        until(lambda: not Unsealed.objects.filter(chain=task.id).exists(), "it to be sealed")
        return str(task.id)

    return end


def sent(collector):
    return {span.attributes["counterfoil.task.id"] for span in collector.spans}


def test_neither_the_past_nor_what_is_too_old_is_sent(collector, end_a_task, monkeypatch):
    before = end_a_task()
    export = exporting.SpanExport()
    too_old = end_a_task()
    with monkeypatch.context() as patch:
        patch.setattr(exporting, "OLDEST", timedelta(0))
        export()
    while_stopped = end_a_task()
    exporting.SpanExport()()
    assert sent(collector) & {before, too_old, while_stopped} == {while_stopped}


def test_a_batch_that_is_always_refused_does_not_block_later_ones(collector, end_a_task):
    export = exporting.SpanExport()
    refused, tries = end_a_task(), []
    collector.refuses = lambda body: refused.encode() in body and not tries.append(body)
    for _ in range(exporting.TRIES.attempts):
        export()
    later = end_a_task()
    export()
    assert len(tries) == exporting.TRIES.attempts
    assert sent(collector) & {refused, later} == {later}
