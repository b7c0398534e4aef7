"""Where a task stands in its trace. Every process works that out alike, from first events."""

import functools
from dataclasses import dataclass
from uuid import UUID

from counterfoil.hosting import (
    TraceParent,
    derived_span_id,
    derived_trace_id,
    trace_sampler,
    tracing_is_on,
)
from ledger.format import facts as f
from ledger.format.events import Damaged, Event
from ledger.store import reading


@dataclass(frozen=True)
class TaskTrace:
    created: Event
    span: TraceParent
    parent: TraceParent | None


def valid_traceparent(given: str | None) -> str | None:
    """What to record of a caller's header. It is kept for ever, so it must be only the ids."""
    return str(parent) if (parent := TraceParent.parse(given)) else None


def traceparent_of(task: UUID) -> str | None:
    """The task's own span, for the process that runs its code. None if tracing is off."""
    try:
        return str(trace_of(task).span) if tracing_is_on() else None
    except Damaged:
        return None  # Whoever reads the task's history reports that.


@functools.lru_cache(maxsize=4096)
def trace_of(task: UUID) -> TaskTrace:
    """A child is in its parent's trace. Any other task continues the one given at its start."""
    created = reading.event(task, 1)
    facts = created.facts
    assert isinstance(facts, f.TaskCreated)
    if facts.lineage:
        above = trace_of(facts.lineage[-1]).span
        return TaskTrace(created, above._replace(span_id=derived_span_id(task)), above)
    parent = TraceParent.parse(facts.traceparent)
    trace_id = parent.trace_id if parent else derived_trace_id(task)
    span = TraceParent(trace_id, derived_span_id(task), _is_sampled(trace_id, parent))
    return TaskTrace(created, span, parent)


def _is_sampled(trace_id: int, parent: TraceParent | None) -> bool:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace.sampling import Decision

    context = Context()
    if parent:
        flags = trace.TraceFlags(parent.sampled)
        given = trace.SpanContext(trace_id, parent.span_id, is_remote=True, trace_flags=flags)
        context = trace.set_span_in_context(trace.NonRecordingSpan(given), context)
    decision = trace_sampler().should_sample(context, trace_id, "").decision
    return decision is Decision.RECORD_AND_SAMPLE
