"""W3C trace context, and the ids that every process derives alike for a task and its calls."""

import hashlib
import re
from typing import NamedTuple, Self

# A later version may add fields, and its first four keep their meaning.
_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")


class TraceParent(NamedTuple):
    trace_id: int
    span_id: int
    sampled: bool

    @classmethod
    def parse(cls, header: str | None) -> Self | None:
        """Return None for one that is not valid. The standard says to start a new trace then."""
        if not (match := _TRACEPARENT.fullmatch((header or "").strip())):
            return None
        version, trace_id, span_id, flags = (int(part, 16) for part in match.groups()[:4])
        if not (trace_id and span_id) or (version == 0 and match[5]):
            return None
        return cls(trace_id, span_id, bool(flags & 1))

    def __str__(self) -> str:
        return f"00-{self.trace_id:032x}-{self.span_id:016x}-{self.sampled:02x}"


def derived_trace_id(task: object) -> int:
    """It is a hash, since samplers take the low bits to be random and a UUID's are not."""
    return int.from_bytes(hashlib.sha256(f"trace {task}".encode()).digest()[:16])


def derived_span_id(id: object, number: int = 0) -> int:
    """The span of the task, call or approval with this id. `number` tells several apart."""
    return int.from_bytes(hashlib.sha256(f"span {id} {number}".encode()).digest()[:8])
