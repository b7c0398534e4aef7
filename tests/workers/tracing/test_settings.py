"""Reading the variables and the header."""

import os
import subprocess
import sys
from uuid import uuid4

import pytest

from counterfoil.hosting import TraceParent, derived_trace_id, tracing_is_on

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("variables", "is_on", "says"),
    [
        ({}, False, ""),
        ({"OTEL_SERVICE_NAME": "shop", "OTEL_EXPORTER_OTLP_ENDPOINT": " "}, False, ""),
        (ENDPOINT, True, ""),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/v1/traces"}, True, ""),
        ({"OTEL_TRACES_EXPORTER": "console, OTLP"}, True, ""),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, False, ""),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False, ""),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "zipkin"}, False, "OTEL_TRACES_EXPORTER=otlp"),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False, "http/protobuf"),
    ],
)
def test_the_standard_variables_turn_it_on_and_off(monkeypatch, caplog, variables, is_on, says):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tracing_is_on.__wrapped__() is is_on
    assert says in caplog.text and bool(says) == bool(caplog.text)


@pytest.mark.parametrize(
    ("header", "kept"),
    [
        (f" 00-{TRACE}-{SPAN}-01 ", f"00-{TRACE}-{SPAN}-01"),
        (f"00-{TRACE}-{SPAN}-02", f"00-{TRACE}-{SPAN}-00"),
        (f"01-{TRACE}-{SPAN}-03-anything", f"00-{TRACE}-{SPAN}-01"),
        (f"00-{TRACE}-{SPAN}-01-anything", "None"),
        (f"ff-{TRACE}-{SPAN}-01", "None"),
        (f"00-{'0' * 32}-{SPAN}-01", "None"),
        (f"00-{TRACE}-{'0' * 16}-01", "None"),
        (f"00-{TRACE.upper()}-{SPAN}-01", "None"),
    ],
)
def test_only_the_ids_of_a_valid_traceparent_are_kept(header, kept):
    assert str(TraceParent.parse(header)) == kept


def test_derived_trace_ids_suit_a_sampler_that_takes_a_ratio():
    quarters = {derived_trace_id(uuid4()) % 2**64 >> 62 for _ in range(200)}
    assert quarters == {0, 1, 2, 3}


WITHOUT_OPENTELEMETRY = f"""
import sys
sys.modules["opentelemetry"] = None
import counterfoil as cf
from counterfoil._tracing import nesting
from counterfoil.protocol import Run

nesting.export_own_spans()
nesting.note_task_span("task", "00-{TRACE}-{SPAN}-01")
cf.Client("http://127.0.0.1:1", "token").task("agent", key="1")
print(cf.tool(name="pay")(lambda: 7).perform("task", Run(b"{{}}", "key", 1)).value.decode())
"""


def test_the_sdk_works_without_opentelemetry_even_if_the_server_traces():
    command = [sys.executable, "-c", WITHOUT_OPENTELEMETRY]
    ran = subprocess.run(command, env=os.environ | ENDPOINT, capture_output=True, text=True)
    assert ran.stdout == "7\n" and "counterfoil-sdk[otel]" in ran.stderr, ran.stderr


@pytest.mark.parametrize("name", ["OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"])
def test_a_variable_that_opentelemetry_refuses_stops_no_process(name):
    start = "from counterfoil._tracing import nesting; nesting.export_own_spans()"
    env = os.environ | ENDPOINT | {name: "-1"}
    ran = subprocess.run([sys.executable, "-c", start], env=env, capture_output=True, text=True)
    assert ran.returncode == 0 and "Check the OTEL_* variables" in ran.stderr, ran.stderr
