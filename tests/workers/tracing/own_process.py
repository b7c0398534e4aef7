"""An application with its own tracer provider, which enters a remote task until it must wait."""

import contextlib
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

import counterfoil as cf
from tests.workers.tracing import agents

url, token, agent, key = sys.argv[1:]
provider = TracerProvider(ALWAYS_ON)  # It ignores a span's parent, and still repeats none.
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

with agents.tracer.start_as_current_span("request") as request, cf.Client(url, token) as client:
    with contextlib.suppress(cf.Pending), client.task(agent, key=key, wait=False) as task:
        task.result = agents.parent.__wrapped__(key)
    assert trace.get_current_span() is request
    print(task.id, f"{request.get_span_context().span_id:016x}")
