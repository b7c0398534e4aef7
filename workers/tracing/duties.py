"""The watchdog's duty, if tracing is on."""

from collections.abc import Callable

from counterfoil.hosting import tracing_is_on


def for_watchdog() -> dict[str, Callable[[], bool]]:
    if not tracing_is_on():
        return {}
    from workers.tracing.exporting import SpanExport

    return {"traces": SpanExport()}
