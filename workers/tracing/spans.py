"""Turns the events that end something into spans, named by the GenAI semantic conventions.

Only names, ids, numbers and fixed words go into a span. An error's class and message are in an
encrypted part, so `error.type` is our own word for what went wrong.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from counterfoil.hosting import derived_span_id
from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.state import call_id
from ledger.models import Intent
from ledger.store import reading
from ledger.store.queries import timeline
from workers.tracing.context import trace_of

_STEPS = f.StepCompleted, f.ModelReplied, f.StepFailed
_UNSENT = f.CallDeduplicated, f.CallRefused
TYPES = (
    *f.types_with("ends_task", "settles"),
    *(facts.TYPE for facts in (*_STEPS, *_UNSENT, f.LeaseLost)),
)
"""The events that end a span."""

_APPROVAL_ENDINGS = (
    *(f.ApprovalGranted, f.ApprovalRejected, f.ApprovalReturned),
    *(f.ApprovalExpired, f.ApprovalWithdrawn, f.ApprovalVoided),
)
_SPAN_EVENTS: dict[type[f.Facts], tuple[str, ...]] = {
    f.AttemptStarted: ("attempt",),
    f.AttemptFailed: ("attempt", "retryable"),
    f.AttemptDoubted: ("attempt", "cause"),
    f.ReadbackAnswered: ("attempt", "answer"),
    f.IntentResolved: ("attempt", "verdict"),
}
"""What a tool call's span tells of its history: these events, with these of their facts."""
_HISTORY = [
    *(facts.TYPE for facts in (f.IntentCreated, f.ApprovalRequested, *_APPROVAL_ENDINGS)),
    *(facts.TYPE for facts in _SPAN_EVENTS),
]
_SCOPE = InstrumentationScope("counterfoil")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class TaskSpans:
    """Makes the spans that some events of one task end."""

    def __init__(self, task: UUID, endings: Sequence[Event], resource: Resource) -> None:
        self._task, self._endings, self._resource = task, endings, resource
        self._trace = trace_of(task)
        self._agent = self._trace.created.header.agent

    def __iter__(self) -> Iterator[sdk.ReadableSpan]:
        for event in self._endings if self._trace.span.sampled else ():
            match facts := event.facts:
                case f.StepCompleted() | f.StepFailed():
                    yield self._step(event, facts)
                case f.CallDeduplicated() | f.CallRefused():
                    yield from self._unsent_call(event, facts)
                case f.IntentFacts():
                    yield from self._tool_call(event, facts)
                case f.LeaseLost():
                    id = derived_span_id(self._task, event.header.seq)
                    yield self._span("lease_lost", id, event.header.at, event, {}, facts.cause)
                case _:
                    yield self._task_span(event)

    @functools.cached_property
    def _retries(self) -> list[int]:
        """The seq of each event at which the task was retried."""
        return [seq for seq, _, _ in timeline.scan(self._task, [f.TaskRetried.TYPE], 0)]

    def _call_id(self, event: Event, address: str) -> UUID:
        return call_id(self._task, address, sum(seq < event.header.seq for seq in self._retries))

    @functools.cached_property
    def _histories(self) -> dict[UUID, list[Event]]:
        """The earlier events of each tool call that ends here. The rows say only where to look."""
        ends = {
            event.facts.intent: event.header.seq
            for event in self._endings
            if isinstance(event.facts, f.IntentFacts)
        }
        starts = Intent.objects.filter(id__in=ends).values_list("seq", flat=True)
        found = defaultdict(list)
        since, until = min(starts, default=1), max(ends.values())
        for event in reading.events_of(self._task, _HISTORY, since, until):
            assert isinstance(event.facts, f.IntentFacts)
            found[event.facts.intent].append(event)
        return found

    def _task_span(self, end: Event) -> sdk.ReadableSpan:
        status, created = end.facts.TYPE.removeprefix("task."), self._trace.created
        assert isinstance(created.facts, f.TaskCreated)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.version": created.facts.version,
            "counterfoil.task.status": status,
        }
        name, error = f"invoke_agent {self._agent}", status if "problem" in end.facts.TRAITS else ""
        # The first span of a task that is retried has been sent, so each retry has one below it.
        if retried := max((seq for seq in self._retries if seq < end.header.seq), default=0):
            start, id = reading.event(self._task, retried), derived_span_id(self._task, retried)
            return self._span(name, id, start.header.at, end, attributes, error)
        links = []
        if (origin := created.facts.origin) and origin.kind != "child":
            source = trace_of(origin.task).span
            links = [Link(_context(source.trace_id, source.span_id))]
        parent = self._trace.parent.span_id if self._trace.parent else 0
        id, start_at = self._trace.span.span_id, created.header.at
        return self._span(name, id, start_at, end, attributes, error, parent=parent, links=links)

    def _step(self, end: Event, facts: f.StepCompleted | f.StepFailed) -> sdk.ReadableSpan:
        attributes: dict[str, Any] = {
            "counterfoil.step.name": facts.name,
            "counterfoil.attempt": facts.attempt,
        }
        name, kind = f"step {facts.name}", SpanKind.INTERNAL
        if isinstance(facts, f.ModelReplied) or (isinstance(facts, f.StepFailed) and facts.model):
            name, kind = "chat", SpanKind.CLIENT
            attributes["gen_ai.operation.name"] = "chat"
        if isinstance(facts, f.ModelReplied) and facts.model_name:
            name = f"chat {facts.model_name}"
            attributes["gen_ai.response.model"] = facts.model_name
        if isinstance(facts, f.ModelReplied) and facts.uncounted != "usage":
            attributes["gen_ai.usage.input_tokens"] = facts.input_tokens
            attributes["gen_ai.usage.output_tokens"] = facts.output_tokens
            if facts.cost_nanos is not None:
                attributes["counterfoil.cost"] = facts.cost_nanos / 10**9
        id = derived_span_id(self._call_id(end, facts.address), facts.attempt)
        # A remote process says how long it took, and may say anything.
        took = min(timedelta(milliseconds=facts.took_ms), self._age_at(end))
        error = "step_failed" if isinstance(facts, f.StepFailed) else ""
        return self._span(name, id, end.header.at - took, end, attributes, error, kind=kind)

    def _age_at(self, event: Event) -> timedelta:
        return event.header.at - self._trace.created.header.at

    def _unsent_call(
        self, event: Event, facts: f.CallDeduplicated | f.CallRefused
    ) -> Iterator[sdk.ReadableSpan]:
        status, error = "deduplicated", ""
        if isinstance(facts, f.CallRefused):
            if facts.kind != "tool":
                return
            status, error = "refused", facts.code
        call = self._call_id(event, facts.address)
        attributes, id = _tool_attributes(facts.name, call, status), derived_span_id(call)
        name = f"execute_tool {facts.name}"
        yield self._span(name, id, event.header.at, event, attributes, error)

    def _tool_call(self, end: Event, facts: f.IntentFacts) -> Iterator[sdk.ReadableSpan]:
        history = [e for e in self._histories[facts.intent] if e.header.seq < end.header.seq]
        if not (history and isinstance(created := history[0].facts, f.IntentCreated)):
            return
        id, span_events, requested_at = derived_span_id(facts.intent), [], {}
        for event in history:
            if isinstance(said := event.facts, f.ApprovalRequested):
                requested_at[said.approval] = event.header.at
            elif isinstance(said, f.ApprovalFacts) and said.approval in requested_at:
                yield self._span(
                    f"approval {created.tool}",
                    derived_span_id(said.approval),
                    requested_at.pop(said.approval),
                    event,
                    {"counterfoil.approval.status": said.TYPE.removeprefix("approval.")},
                    parent=id,
                )
            elif names := _SPAN_EVENTS.get(type(said)):
                told = {f"counterfoil.{name}": getattr(said, name) for name in names}
                span_events.append(sdk.Event(said.TYPE, told, _nanos(event.header.at)))
        status = facts.TYPE.removeprefix("intent.")
        attributes = _tool_attributes(created.tool, facts.intent, status)
        error = {"failed": "not_executed", "rejected": "rejected"}.get(status, "")
        name, start = f"execute_tool {created.tool}", history[0].header.at
        yield self._span(name, id, start, end, attributes, error, events=span_events)

    def _span(
        self,
        name: str,
        id: int,
        start: datetime,
        end: Event,
        attributes: dict[str, Any],
        error: str = "",
        *,
        parent: int | None = None,
        **more: Any,
    ) -> sdk.ReadableSpan:
        """By default its parent is the task's span. With a `parent` of 0 it has none."""
        trace_id = self._trace.span.trace_id
        parent = self._trace.span.span_id if parent is None else parent
        attributes |= {"gen_ai.agent.name": self._agent, "counterfoil.task.id": str(self._task)}
        return sdk.ReadableSpan(
            name,
            _context(trace_id, id),
            _context(trace_id, parent) if parent else None,
            self._resource,
            attributes | ({"error.type": error} if error else {}),
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=_nanos(start),
            end_time=_nanos(end.header.at),
            instrumentation_scope=_SCOPE,
            **more,
        )


def _tool_attributes(tool: str, call: UUID, status: str) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.id": str(call),
        "counterfoil.call.status": status,
    }


def _context(trace_id: int, span_id: int) -> SpanContext:
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))


def _nanos(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
