"""Log lines, as text or as JSON. They name tasks by id, and quote no payload.

An exception's message may quote any value, so a traceback keeps its frames and its types, and a
message only where that is known to be harmless.
"""

import json
import logging
import traceback
from datetime import UTC, datetime

import psycopg

from ledger.errors import StartupError
from ledger.pure.events import Damaged
from workers import running

FIELDS = ("task", "agent", "event", "schedule")
"""What a record may carry in `extra`."""


class Text(logging.Formatter):
    def __init__(self, quoting: bool) -> None:
        super().__init__()
        self._quoting = quoting

    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {record.getMessage()}"
        return "\n".join(filter(None, [line, self.trace(record)]))

    def trace(self, record: logging.LogRecord) -> str | None:
        if not (error := record.exc_info and record.exc_info[1]):
            return None
        lines = traceback.format_exception(error) if self._quoting else _unquoted(error, set())
        return "".join(lines).rstrip()


class Json(Text):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            "task": _task(record),
            **{name: getattr(record, name) for name in FIELDS if hasattr(record, name)},
            "exception": self.trace(record),
        }
        return json.dumps({k: v for k, v in line.items() if v is not None}, default=str)


def _task(record: logging.LogRecord) -> object:
    about = [record.exc_info and record.exc_info[1], *(record.args or ())]
    damaged = (thing.chain for thing in about if isinstance(thing, Damaged) and thing.chain.int)
    return next(damaged, running.task.get())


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
            return error.strerror
        case psycopg.OperationalError() | psycopg.errors.InsufficientPrivilege():
            return str(error).partition("\n")[0]
        case psycopg.Error():
            return error.diag.constraint_name
    return None
