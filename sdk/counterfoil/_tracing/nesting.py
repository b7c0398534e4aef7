"""Makes a task's span, or a call's, the parent of the spans that the user's code starts.

That uses OpenTelemetry only if it is already imported, since otherwise no span can start.
"""

import contextlib
import functools
import logging
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from counterfoil._tracing.ids import TraceParent, derived_span_id
from counterfoil._tracing.settings import tracing_is_on

log = logging.getLogger("counterfoil")

_IS_REPLAYING = "counterfoil.is_replaying"
_MOST_TASKS = 10_000
_tasks: OrderedDict[str, TraceParent] = OrderedDict()
"""The span of each task that this process has lately taken up, if the server traces it."""
_lock = threading.Lock()


def export_own_spans() -> None:
    """Have the spans that agents' code makes exported. Call it once their modules are imported."""
    if not tracing_is_on():
        return
    try:
        from counterfoil._tracing import provider

        provider.install()
    except ImportError:
        log.warning(
            "Spans that your code makes are not sent, unless it sets up its own exporter. "
            "To send them, install counterfoil-sdk[otel]."
        )
    except Exception as error:  # A setting for traces must not keep tasks from running.
        log.warning("Your code's spans are not sent. Check the OTEL_* variables: %s", repr(error))


def note_task_span(task: str, traceparent: str | None) -> None:
    """Call this on taking a task up, and before running any of its code."""
    if span := TraceParent.parse(traceparent):
        with _lock:
            _tasks[task] = span
            _tasks.move_to_end(task)
            if len(_tasks) > _MOST_TASKS:
                _tasks.popitem(last=False)


def current_traceparent() -> str | None:
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    span = trace.get_current_span().get_span_context()
    found = TraceParent(span.trace_id, span.span_id, span.trace_flags.sampled)
    return str(found) if span.is_valid else None


def under_call(task: str, key: str, number: int = 0) -> contextlib.AbstractContextManager[None]:
    """A tool call has one span. A step has one for each attempt, by its `number`."""
    if (span := _tasks.get(task)) is None:
        return contextlib.nullcontext()
    return _under(lambda: span._replace(span_id=derived_span_id(key, number)))


def under_task(
    task: str, is_replaying: Callable[[], bool]
) -> contextlib.AbstractContextManager[None]:
    """For the agent's own code. While it replays, its parent is not sampled, so nor is it."""
    if (span := _tasks.get(task)) is None:
        return contextlib.nullcontext()
    return _under(lambda: span._replace(sampled=span.sampled and not is_replaying()), is_replaying)


@contextlib.contextmanager
def _under(
    parent: Callable[[], TraceParent], is_replaying: Callable[[], bool] | None = None
) -> Iterator[None]:
    if "opentelemetry.trace" not in sys.modules:
        yield
        return
    from opentelemetry import context, trace

    before = context.get_current()
    _skip_replayed_spans(getattr(trace.get_tracer_provider(), "sampler", None))
    ours = trace.set_span_in_context(_parent_class()(parent))
    context.attach(context.set_value(_IS_REPLAYING, is_replaying, ours))
    try:
        yield
    finally:
        # `detach` would fail for a remote task's block that ends in another thread than it began.
        context.attach(before)


def _skip_replayed_spans(sampler: Any) -> None:
    """A sampler such as ALWAYS_ON ignores the parent, and would repeat spans on every replay.

    Tracers keep the sampler that they were made with, so it is changed and not replaced.
    """
    if sampler is None or "should_sample" in getattr(sampler, "__dict__", ["should_sample"]):
        return
    from opentelemetry import context
    from opentelemetry.sdk.trace.sampling import Decision, SamplingResult

    own = sampler.should_sample

    def should_sample(parent_context: Any, *args: Any, **options: Any) -> Any:
        is_replaying: Any = context.get_value(_IS_REPLAYING, parent_context)
        if is_replaying and is_replaying():
            return SamplingResult(Decision.DROP)
        return own(parent_context, *args, **options)

    sampler.should_sample = should_sample


@functools.cache
def _parent_class() -> Any:
    from opentelemetry import trace

    class Parent(trace.NonRecordingSpan):
        def __init__(self, current: Callable[[], TraceParent]) -> None:
            super().__init__(trace.INVALID_SPAN_CONTEXT)
            self._current = current

        def get_span_context(self) -> trace.SpanContext:
            trace_id, span_id, sampled = self._current()
            flags = trace.TraceFlags(sampled)
            return trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=flags)

    return Parent
