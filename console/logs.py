"""Log lines, as text or as JSON. They name tasks by id, and quote no payload.

An exception's message may quote any value, so a traceback keeps its frames and its types, and a
message only where that is known to be harmless. The same goes for what Python itself reports: a
warning, an exception that nobody retrieved, and one that ends a thread or a finalizer.
"""

import errno
import json
import logging
import os
import re
import sys
import threading
import traceback
from datetime import UTC, datetime

import psycopg

from counterfoil.supervision import current_task
from ledger.errors import StartupError
from ledger.format.events import Damaged
from ledger.store import known_secrets

FIELDS = ("task", "agent", "event", "schedule")
"""What a record may carry in `extra`."""

_ASYNCIO_WORDS = re.compile(r"[A-Za-z -]*")
"""What asyncio says before it quotes a task, a callback's arguments or an exception."""
_WARNING = re.compile(r"(.*?:\d+: \w+): (coroutine '[\w.<>]+' was never awaited)?")

_EXPLAINING = ("approvals.", "console.", "ledger.", "workers.")
"""Our own loggers. They quote only refusals and faults of the set-up, which hold no payload."""

log = logging.getLogger(__name__)


def capture_python_reports() -> None:
    """Log warnings and uncaught errors, which Python would print with their messages."""

    def report(what: str, error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            log.error("%s", what, exc_info=error)

    logging.captureWarnings(True)
    threading.excepthook = lambda args: report("A thread failed.", args.exc_value)
    sys.unraisablehook = lambda args: report("Python ignored an exception.", args.exc_value)


class TextFormatter(logging.Formatter):
    def __init__(self, quoting: bool) -> None:
        super().__init__()
        self._quoting = quoting

    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {self.message(record)}"
        return "\n".join(filter(None, [line, self.trace(record)]))

    def message(self, record: logging.LogRecord) -> str:
        text = record.getMessage() if self._quoting else _unquoted_message(record)
        return known_secrets.blank_all(text)

    def trace(self, record: logging.LogRecord) -> str | None:
        if not (error := record.exc_info and record.exc_info[1]):
            return None
        if self._quoting:
            return known_secrets.blank_all("".join(traceback.format_exception(error)).rstrip())
        return "".join(_unquoted(error, set())).rstrip()


class JsonFormatter(TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": self.message(record),
            "task": _task(record),
            **{name: getattr(record, name) for name in FIELDS if hasattr(record, name)},
            "exception": self.trace(record),
        }
        return json.dumps({k: v for k, v in line.items() if v is not None}, default=str)


def _task(record: logging.LogRecord) -> object:
    about = [record.exc_info and record.exc_info[1], *(record.args or ())]
    damaged = (thing.chain for thing in about if isinstance(thing, Damaged) and thing.chain.int)
    return next(damaged, current_task.task.get())


def _unquoted_message(record: logging.LogRecord) -> str:
    text = record.getMessage()
    if record.name == "asyncio" and (words := _ASYNCIO_WORDS.match(text)):
        return words[0].strip()
    if record.name == "py.warnings":
        warning = _WARNING.match(text)
        return ": ".join(filter(None, warning.groups())) if warning else "A warning."
    # A line may quote its own exception, as in `log.exception("It failed: %r", error)`.
    about = [record.exc_info and record.exc_info[1], *(record.args or ())]
    for error in (thing for thing in about if isinstance(thing, BaseException)):
        if error is about[0] or not str(record.name).startswith(_EXPLAINING):
            shown = ": ".join(filter(None, [type(error).__name__, _harmless(error)]))
            quotes = [re.escape(quote) for quote in (repr(error), str(error)) if len(quote) > 3]
            if quotes and _harmless(error) != str(error):
                text = re.sub("|".join(quotes), shown.replace("\\", r"\\"), text)
    return text


def _unquoted(error: BaseException, seen: set[int]) -> list[str]:
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    earlier = [cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())]
    lines = []
    for other in earlier:
        if other is not None and id(other) not in seen:
            lines += [*_unquoted(other, seen), "\nThat led to:\n\n"]
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    last = ": ".join(filter(None, [name, _harmless(error)]))
    frames = traceback.format_tb(error.__traceback__)
    return [*lines, "Traceback (most recent call last):\n", *frames, f"{last}\n"]


def _harmless(error: BaseException) -> str | None:
    match error:
        case Damaged() | StartupError() | ImportError():
            return str(error)
        case OSError():
            # `strerror` is whatever the code that raised it chose to say.
            is_systems = isinstance(error.errno, int) and error.errno in errno.errorcode
            return os.strerror(error.errno) if error.errno and is_systems else None
        case psycopg.OperationalError() | psycopg.errors.InsufficientPrivilege():
            return str(error).partition("\n")[0]
        case psycopg.Error():
            return error.diag.constraint_name
    return None
