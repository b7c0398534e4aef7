"""The tracer provider of a worker or a runner whose agents' code has not set one up.

A provider also wakes the instrumentation that is built into libraries, and some of that records
whole messages. Nobody asked for those to leave, so this one sends no exception's text, and of a
library's spans only the attributes that are known to hold no payload.
"""

import sys
from collections.abc import Sequence

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.sampling import ParentBased

from counterfoil._source import authorship
from counterfoil._tracing import settings

_SEND_AFTER_MS = 200
"""The default is five seconds, but a timeout or a kill ends this process without a flush."""
_BY_LIBRARY = "counterfoil.by_library"
_HARMLESS = (
    *("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.system", "gen_ai.agent.name"),
    *("gen_ai.request.model", "gen_ai.response.model", "gen_ai.tool.name"),
    *("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    *("http.request.method", "http.response.status_code", "http.method", "http.status_code"),
    *("server.address", "server.port", "error.type", "mcp.method.name"),
    *("db.system", "db.system.name", "db.operation.name", "rpc.system", "rpc.method"),
)
_INTERMEDIARIES = (
    *("opentelemetry.sdk", "opentelemetry.trace", "opentelemetry.util"),
    *("contextlib", "asyncio", __name__),
)


def install() -> None:
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return
    # The task's own span has been sampled or not, and a replay relies on that being followed.
    provider = TracerProvider(ParentBased(settings.trace_sampler()), settings.trace_resource())
    delay = None if settings.variable("BSP_SCHEDULE_DELAY") else _SEND_AFTER_MS
    provider.add_span_processor(_LibraryMarker())
    provider.add_span_processor(BatchSpanProcessor(_Exporter(), schedule_delay_millis=delay))
    trace.set_tracer_provider(provider)


class _LibraryMarker(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        for frame in authorship.callers(sys._getframe()):
            if not (module := authorship.module_of(frame)).startswith(_INTERMEDIARIES):
                # We are the caller if the span comes from a decorator on a step or a tool.
                if not (module.startswith("counterfoil.") or authorship.frame_is_own(frame)):
                    span.set_attribute(_BY_LIBRARY, True)
                return


class _Exporter(OTLPSpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export([_without_payloads(span) for span in spans])


def _without_payloads(span: ReadableSpan) -> ReadableSpan:
    attributes, events = dict(span.attributes or {}), []
    if by_library := attributes.pop(_BY_LIBRARY, False):
        attributes = {name: attributes[name] for name in _HARMLESS if name in attributes}
    for event in span.events:
        if kind := (event.attributes or {}).get("exception.type"):
            events.append(Event(event.name, {"exception.type": kind}, event.timestamp))
        elif not by_library:
            events.append(event)
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        attributes,
        events,
        [trace.Link(link.context) for link in span.links] if by_library else span.links,
        span.kind,
        status=trace.Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
