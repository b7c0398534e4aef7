"""An event is a small header that is hashed into its chain, and a body of facts.

The header has the previous header's hash and a commitment to the body. A keyed tag proves who wrote
it. Hashes are always taken over the stored bytes, and never over a second serialisation.
"""

import hashlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, get_args
from uuid import UUID

import msgspec

from ledger.format.facts import TYPES, Facts, StrictRecord, types_with
from ledger.format.keys import SALT_BYTES, Keyring, commit
from ledger.format.records import Malformed, encode, reader
from ledger.format.tlog import merkle

SYSTEM = UUID(int=0)
"""The chain of administrative events, which belong to no task."""

LogDamage = Literal["tree", "signature", "checkpoint"]
DamageKind = Literal[
    "missing",
    "truncated",
    "deleted",
    "reordered",
    "rewritten",
    "header",
    "link",
    "forged",
    "body",
    "part",
    "unerased",
    "withheld",
    "meaning",
    "unauthorised",
    "unsealed",
    "table",
    "file",
    LogDamage,
]


class Damaged(Exception):
    """The stored history is not what was written."""

    def __init__(self, chain: UUID, seq: int | None, kind: DamageKind, detail: str) -> None:
        where = "The system chain" if chain == SYSTEM else f"Task {chain}"
        where = "The log" if kind in get_args(LogDamage) else where
        where = "The bundle" if kind == "file" else where
        super().__init__(f"{where}{f', event {seq}' if seq else ''}: {detail}.")
        self.chain, self.seq, self.kind, self.detail = chain, seq, kind, detail

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.chain, self.seq, self.kind, self.detail)


class TooNew(Damaged):
    """The event is genuine and intact, but only a newer release can read it."""


class Header(StrictRecord):
    v: Literal[1]
    log: UUID
    task: UUID | None
    seq: int
    prev: str | None
    type: str
    at: datetime
    agent: str | None
    actor: str
    ref: int | None
    action: str | None
    body: str


parse_header = reader(Header)


class Stored(NamedTuple):
    """An event's bytes, as the database keeps them."""

    seq: int
    header: bytes
    facts: bytes
    salt: bytes
    tag: bytes


class Event(msgspec.Struct, frozen=True, gc=False):
    header: Header
    facts: Facts
    hash: str


class ChainEnd(msgspec.Struct, frozen=True, gc=False):
    """The end of a chain: what the next event must follow."""

    chain: UUID
    seq: int = 0
    hash: str | None = None


BEATS = types_with("heartbeat")


def leaf_hash(header: bytes) -> str:
    return merkle.leaf_hash(header).hex()


def action_digest(
    intent: UUID, revision: int, tool: str, arguments: str, before: str | None
) -> str:
    """The digest that an approver approves. `arguments` and `before` are salted commitments."""
    action = {
        "arguments": arguments,
        "before": before,
        "intent": str(intent),
        "revision": revision,
        "tool": tool,
    }
    return hashlib.sha256(encode(action)).hexdigest()


def make(
    keys: Keyring,
    after: ChainEnd,
    facts: Facts,
    at: datetime,
    actor: str,
    agent: str | None = None,
    ref: int | None = None,
    action: str | None = None,
) -> tuple[Event, Stored]:
    body, salt = encode(facts), os.urandom(SALT_BYTES)
    # The names are sorted, and the values are text or small integers, so this is RFC 8785 JSON.
    header = encode(
        {
            "action": action,
            "actor": actor,
            "agent": agent,
            "at": at.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z"),
            "body": commit(salt, body),
            "log": keys.log,
            "prev": after.hash,
            "ref": ref,
            "seq": after.seq + 1,
            "task": after.chain if after.chain.int else None,
            "type": facts.TYPE,
            "v": 1,
        }
    )
    # Read back at once, so that nothing is written that could not be read.
    event = Event(parse_header(header), reader(type(facts))(body), leaf_hash(header))
    return event, Stored(after.seq + 1, header, body, salt, keys.tag(header))


def read_header(keys: Keyring, chain: UUID, seq: int, leaf: bytes, tag: bytes) -> Header:
    """Parse a header, and check that it has our tag and belongs at this place in this chain."""
    try:
        header = parse_header(leaf)
    except Malformed:
        raise Damaged(chain, seq, "header", "its header cannot be read") from None
    if keys.tag(leaf) != tag:
        raise Damaged(chain, seq, "forged", "its header was changed or written by another")
    if header.log.int != keys.log.int or (header.task or SYSTEM).int != chain.int:
        raise Damaged(chain, seq, "reordered", "an event of another chain is in its place")
    if header.seq != seq:
        raise Damaged(chain, seq, "reordered", f"event {header.seq} is in its place")
    return header


def read(keys: Keyring, chain: UUID, stored: Sequence[Any]) -> Event:
    """Parse one event, and check its tag, its place and its body, but not its link.

    `stored` begins with the fields of `Stored`.
    """
    seq, leaf, body, salt, tag = stored[:5]
    header = read_header(keys, chain, seq, leaf, tag)
    if commit(salt, body) != header.body:
        raise Damaged(chain, seq, "body", "its facts do not match its header")
    try:
        facts = reader(TYPES[header.type])(body)
    except (KeyError, *Malformed):
        detail = f"its {header.type} facts are intact, but need a newer release to read them"
        raise TooNew(chain, seq, "body", detail) from None
    return Event(header, facts, leaf_hash(leaf))


def read_next(keys: Keyring, after: ChainEnd, stored: Sequence[Any]) -> Event:
    """Like `read`, and also check that the event directly follows `after`."""
    if stored[0] != after.seq + 1:
        raise Damaged(after.chain, after.seq + 1, "missing", "it is missing")
    event = read(keys, after.chain, stored)
    if event.header.prev != after.hash:
        raise Damaged(after.chain, stored[0], "link", "it does not follow the event before it")
    return event
