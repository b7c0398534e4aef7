"""What the standard OTEL_* variables ask for. OpenTelemetry's exporter reads its own."""

import functools
import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace.sampling import Sampler

log = logging.getLogger("counterfoil")


def variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


@functools.cache
def tracing_is_on() -> bool:
    exporters = {name.strip() for name in variable("TRACES_EXPORTER").lower().split(",")} - {""}
    has_endpoint = variable("EXPORTER_OTLP_TRACES_ENDPOINT") or variable("EXPORTER_OTLP_ENDPOINT")
    is_disabled = variable("SDK_DISABLED").lower() == "true" or "none" in exporters
    if is_disabled or not (exporters or has_endpoint):
        return False
    # A platform may set these for all of its programs, so one that we cannot serve stops nothing.
    if exporters and "otlp" not in exporters:
        log.warning("No traces are sent. To send them, set OTEL_TRACES_EXPORTER=otlp.")
        return False
    protocol = variable("EXPORTER_OTLP_TRACES_PROTOCOL") or variable("EXPORTER_OTLP_PROTOCOL")
    if protocol.lower() not in ("", "http/protobuf"):
        log.warning(
            "No traces are sent. To send them, set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="
            "http/protobuf, and give the collector's HTTP endpoint, usually on port 4318."
        )
        return False
    try:
        trace_sampler()
    except ImportError:
        pass  # The SDK was installed without OpenTelemetry. `export_own_spans` says so.
    except Exception as error:
        log.warning("No traces are sent. Check the OTEL_* variables: %s", repr(error))
        return False
    return True


def trace_resource() -> "Resource":
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource

    found = Resource.create()
    is_named = not str(found.attributes[SERVICE_NAME]).startswith("unknown_service")
    return found if is_named else found.merge(Resource({SERVICE_NAME: "counterfoil"}))


@functools.cache
def trace_sampler() -> "Sampler":
    """The one that OTEL_TRACES_SAMPLER names. Each of the standard ones decides by the trace id."""
    from opentelemetry.sdk.trace import TracerProvider

    return TracerProvider(resource=trace_resource(), shutdown_on_exit=False).sampler
