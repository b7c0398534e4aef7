"""Checks each chain in a bundle: its links, its bodies and parts, and what its events mean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from ledger.format import events, fold, oversight
from ledger.format import facts as f
from ledger.format.authority import Authority
from ledger.format.bundle import layout
from ledger.format.bundle.archive import Archive, UnreadableBundle
from ledger.format.events import BEATS, SYSTEM, Damaged, DamageKind, Event, Header
from ledger.format.findings import Absences, Findings
from ledger.format.keys import SALT_BYTES, commit
from ledger.format.packing import SECRET, references
from ledger.format.records import Malformed, reader
from ledger.format.state import ApprovalState, IntentState, State
from ledger.format.streams import Row, by_key
from ledger.format.tlog import merkle
from ledger.format.tlog.checkpoints import Checkpoint

QUOTED_BYTES = 4096
LARGEST_KEPT = 1 << 20
_ROOM_FOR_LARGE = 64 << 20
"""A part above `QUOTED_BYTES` is kept for the report only while its chain has this much room."""
_FIRST_KEY = b'{"chain":"'
_SYSTEM = str(SYSTEM)
_SILENCE = timedelta(hours=2)
_FILES: dict[str, Callable[[bytes], Any]] = {
    layout.CHAINS: reader(layout.ChainLine),
    layout.BODIES: reader(layout.BodyLine),
    layout.PARTS: reader(layout.PartLine),
    layout.PROOFS: reader(layout.ProofLine),
}


class CallAsOf(NamedTuple):
    """One call, as it stood at some moment."""

    intent: IntentState
    approval: ApprovalState | None
    policy: int
    verdict: tuple[str, f.IntentResolved] | None
    oversight: oversight.Oversight


@dataclass
class Chain:
    """What the report needs to know about an intact chain."""

    id: UUID
    manifest: layout.Manifest
    state: State | None = None
    matches: int = 0
    parts: dict[str, bytes | int | None] = field(default_factory=dict)
    """Each part's content, or its size if it is large, or None if it was altered."""
    intents: set[UUID] = field(default_factory=set)
    """The intents that at least one event in the scope is about."""
    policies: dict[UUID, int] = field(default_factory=dict)
    """For each intent, the policy's version at its latest attempt."""
    verdicts: dict[UUID, tuple[str, f.IntentResolved]] = field(default_factory=dict)
    """For each intent, the latest verdict and who gave it."""
    overseen: dict[UUID, oversight.Oversight] = field(default_factory=dict)
    at_end: dict[UUID, CallAsOf] = field(default_factory=dict)
    """The calls that changed after the period, as they stood at its end."""
    statement: Event | None = None
    """Its `statement.matched` event, if the task records the match of a provider's statement."""
    governing: list[Event] = field(default_factory=list)
    erasures: list[tuple[datetime, f.PartsErased]] = field(default_factory=list)
    silences: list[tuple[datetime, datetime]] = field(default_factory=list)
    """Times in the scope's period for which the system chain has no heartbeat."""

    def latest(self, id: UUID) -> CallAsOf:
        """The call after every event that has been applied."""
        assert self.state
        intent = self.state.intents[id]
        approval = self.state.approval_of(intent)
        if approval is None and intent.gate:  # A verdict may have detached a used approval.
            used = [a for a in self.state.approvals.values() if a.intent == id and a.used]
            approval = used[-1] if used else None
        policy = self.policies.get(id, intent.ruling.policy)
        overseen = self.overseen.get(id, oversight.NONE)
        return CallAsOf(intent, approval, policy, self.verdicts.get(id), overseen)

    def calls(self) -> Iterator[tuple[CallAsOf, bool]]:
        """Each call in scope as it stood at the period's end, and whether it is an earlier one.

        A call belongs to the period in which it was requested. An *earlier* call belongs to an
        earlier period, and has an event in this one.
        """
        scope = self.manifest.scope
        for id, intent in self.state.intents.items() if self.state else ():
            if id in self.intents and not (scope.end and intent.created_at >= scope.end):
                is_earlier = scope.start is not None and intent.created_at < scope.start
                yield self.at_end.get(id) or self.latest(id), is_earlier

    def has_erased(self, part: str | None) -> bool:
        covered = (e.only is None or part in e.only for _, e in self.erasures)
        return part is not None and part not in self.parts and any(covered)


def check_all(
    archive: Archive,
    manifest: layout.Manifest,
    at: Checkpoint,
    headers: Iterator[Row],
    found: Findings,
    ids: layout.ChainRange,
) -> Iterator[Chain]:
    """Yield each intact chain, the system chain first. `found` already has the log's damage."""
    as_signed = archive.digest(layout.HEADERS) == manifest.files.get(layout.HEADERS)
    log_damaged = found.count > 0 or not as_signed
    files = [_records(archive, name, found, ids) for name in _FILES]
    has_system, authority = False, None
    for key, rows in by_key(headers, *files):
        has_system = has_system or key == _SYSTEM
        try:
            if str(id := UUID(key)) != key:
                raise ValueError
            chain = _ChainCheck(id, manifest, at, log_damaged, authority).run(*rows)
        except Damaged as damage:
            found.add(damage)
            continue
        except ValueError:
            found.add(Damaged(SYSTEM, None, "file", "a line names a chain that is not a UUID"))
            continue
        if key == _SYSTEM:
            authority = Authority(chain.governing, complete=manifest.range is not None)
        if key >= ids.low:
            found.tasks += chain.state is not None
            found.events += chain.matches
            yield chain
    if not has_system:
        found.add(Damaged(SYSTEM, None, "deleted", "all of its events are gone"))


def _records(archive: Archive, name: str, found: Findings, ids: layout.ChainRange) -> Iterator[Row]:
    """Yield a file's lines for these chains. Lines of earlier chains are skipped unparsed."""
    parse, last, (low, high) = _FILES[name], "", ids
    system, before = _FIRST_KEY + _SYSTEM.encode() + b"~", _FIRST_KEY + low.encode()
    for number, line in enumerate(archive.lines(name), 1):
        if last < low and system < line < before:
            continue
        try:
            chain = (record := parse(line))["chain"]
        except Malformed:
            record = None
        if record is None or chain < last or chain >= layout.WHOLE.high:
            detail = f"line {number} of {name} is malformed or out of order"
            found.add(Damaged(SYSTEM, None, "file", detail))
        elif chain >= high:
            return
        elif chain >= low or chain == _SYSTEM:
            last = chain
            yield chain, record


class _BySeq:
    def __init__(self, rows: Iterator[Row]) -> None:
        self._rows, self.next = rows, next(rows, None)

    def take(self, seq: int) -> Any:
        while (row := self.next) and row[1]["seq"] <= seq:
            self.next = next(self._rows, None)
            if row[1]["seq"] == seq:
                return row[1]
        return None


class _ChainCheck:
    def __init__(
        self,
        id: UUID,
        manifest: layout.Manifest,
        at: Checkpoint,
        log_damaged: bool,
        authority: Authority | None,
    ) -> None:
        self._chain, self._absences, self._authority = Chain(id, manifest), Absences(), authority
        self._absent_call_parts: list[tuple[UUID, Event, str]] = []
        self._manifest, self._at, self._log_damaged = manifest, at, log_damaged
        self._is_task, self._complete = id != SYSTEM, manifest.range is not None
        self._unproven: int | None = None

    def run(
        self,
        headers: Iterator[Row],
        listing: Iterator[Row],
        bodies: Iterator[Row],
        parts: Iterator[Row],
        proofs: Iterator[Row],
    ) -> Chain:
        """Check one chain. If chains.jsonl does not list it, it has only headers and no match."""
        listed = next(listing, (None, None))[1]
        whole = listed is not None if self._is_task else self._complete
        pieces = self._open(parts)
        body_of, proof_of = _BySeq(bodies), _BySeq(proofs)
        scope = self._manifest.scope
        everything, last_beat = scope == layout.ExportScope(), None
        for header, hash, in_range in self._linked(headers, whole, listed):
            if self._unproven or proof_of.next or not in_range:
                self._prove(header.seq, hash, in_range, proof_of.take(header.seq))
            matches = everything or scope.matches(header)
            required = matches or (whole and not self._is_task and header.type in layout.GOVERNING)
            if header.type in BEATS and whole:
                before, now = last_beat or header.at, header.at
                in_period = before < (scope.end or now) and now > (scope.start or before)
                if in_period and now - before > _SILENCE:
                    self._chain.silences.append((before, now))
                last_beat = now
            if (body := body_of.take(header.seq)) and listed:
                self._apply(Event(header, self._facts(header, body), hash), matches, required)
            elif required or (whole and self._is_task):
                raise self._damage(header.seq, "withheld", "its body is left out")
        self._require_proven()
        self._require_parts(pieces)
        return self._chain

    def _open(self, parts: Iterator[Row]) -> set[str]:
        """Check each part against its commitment, and return the pieces that they refer to."""
        pieces, room = set[str](), _ROOM_FOR_LARGE
        for _, part in parts:
            content, commitment = part["content"].encode(), part["commitment"]
            is_intact = _commitment(part["salt"], content) == commitment
            kept: bytes | int = content
            if len(content) > max(QUOTED_BYTES, min(room, LARGEST_KEPT)):
                kept = len(content)
            elif len(content) > QUOTED_BYTES:
                room -= len(content)
            self._chain.parts[commitment] = kept if is_intact else None
            if b"\0" in content:
                pieces.update(references(content, secrets=False))
        return pieces

    def _require_parts(self, pieces: set[str]) -> None:
        """A call that any match is about must have all its parts, even from outside the period."""
        chain = self._chain
        for intent, event, name in self._absent_call_parts:
            if intent in chain.intents and not chain.has_erased(event.facts.parts[name]):
                self._absences.note(event, name)
        self._absences.require_none()
        for piece in pieces - chain.parts.keys():
            if not chain.has_erased(piece):
                raise self._damage(None, "unerased", f"piece {piece[:12]} of a part is absent")

    def _linked(
        self, rows: Iterator[Row], whole: bool, listed: layout.ChainLine | None
    ) -> Iterator[tuple[Header, str, bool]]:
        """Check the hash links. Yield each header, its hash, and whether the range proves it."""
        last_seq, last_hash, last_line = 0, None, 0
        for _, seq, line, leaf in rows:
            header = self._header(seq, leaf)
            if seq == last_seq:
                raise self._damage(seq, "rewritten", "there are two of it")
            if seq != last_seq + 1:
                if whole:
                    raise self._damage(last_seq + 1, "missing", "it is missing")
                self._require_proven()
            elif header.prev != last_hash:
                raise self._damage(last_seq or 1, "forged", "it is not what the next event follows")
            if self._log_damaged and line and line < last_line:
                raise self._damage(last_seq, "reordered", f"it comes after event {seq}")
            last_seq, last_hash, last_line = seq, events.leaf_hash(leaf), line or last_line
            yield header, last_hash, self._complete and line is not None
        if listed and not last_seq:
            raise self._damage(None, "deleted", "all of its events are gone")
        if listed and last_seq < listed["seq"]:
            raise self._damage(last_seq + 1, "truncated", "the chain is cut off from here")
        if listed and last_hash != listed["hash"]:
            raise self._damage(last_seq, "rewritten", "the chain ends in another event than it did")

    def _header(self, seq: int, leaf: bytes) -> Header:
        try:
            header = events.parse_header(leaf)
        except Malformed:
            raise self._damage(seq, "header", "its header cannot be read") from None
        place = header.log.int, header.task.int if header.task else 0, header.seq
        if place != (self._manifest.log.int, self._chain.id.int, seq) or not header.at.tzinfo:
            raise self._damage(seq, "header", "its header belongs to another place")
        return header

    def _prove(self, seq: int, hash: str, in_range: bool, proof: layout.ProofLine | None) -> None:
        """Track the first unproven event. A sealed event proves all that its links lead back to."""
        if proof:
            leaf, path = bytes.fromhex(hash), [bytes.fromhex(step) for step in proof["path"]]
            if not merkle.check_inclusion(leaf, proof["index"], self._at.size, self._at.root, path):
                raise self._damage(seq, "rewritten", "it is not the event that was sealed")
        self._unproven = None if proof or in_range else self._unproven or seq

    def _require_proven(self) -> None:
        if self._unproven:
            raise self._damage(self._unproven, "unsealed", "nothing proves that it is in the log")

    def _facts(self, header: Header, body: layout.BodyLine) -> f.Facts:
        if _commitment(body["salt"], facts := body["facts"].encode()) != header.body:
            raise self._damage(header.seq, "body", "its facts do not match its header")
        try:
            return reader(f.TYPES[header.type])(facts)
        except (KeyError, *Malformed):
            if self._log_damaged:
                detail = "its type does not fit its facts"
                raise self._damage(header.seq, "forged", detail) from None
            message = f"This version cannot read its {header.type!r} events. Upgrade Counterfoil."
            raise UnreadableBundle(message) from None

    def _apply(self, event: Event, matches: bool, required: bool) -> None:
        chain, facts = self._chain, event.facts
        if type(facts) is f.PartsErased:
            self._absences.excuse(facts)
            chain.erasures.append((event.header.at, facts))
        for name, commitment in facts.parts.items():
            if commitment not in chain.parts:
                if name.startswith(SECRET):
                    continue
                if matches or (required and event.header.type not in layout.HOLDS):
                    self._absences.note(event, name)
                elif isinstance(facts, f.IntentFacts):
                    self._absent_call_parts.append((facts.intent, event, name))
            elif chain.parts[commitment] is None:
                raise self._damage(event.header.seq, "part", f"its {name} part was altered")
        chain.matches += matches
        if not self._is_task:
            if event.header.type in layout.GOVERNING:
                chain.governing.append(event)
            return
        end = self._manifest.scope.end
        is_late = end is not None and event.header.at >= end
        if is_late and isinstance(facts, f.IntentFacts) and facts.intent in chain.intents:
            chain.at_end.setdefault(facts.intent, chain.latest(facts.intent))
        try:
            chain.state = fold.step(chain.state, event)
        except (LookupError, AssertionError, TypeError):
            raise self._damage(event.header.seq, "meaning", "its facts are incomplete") from None
        if "privileged" in facts.TRAITS and self._authority:
            self._authority.require(chain.state.task, event)
        if matches and event.header.action:
            chain.intents.add(facts.intent)  # type: ignore[attr-defined]
        if type(facts) is f.AttemptStarted:
            chain.policies[facts.intent] = facts.policy
        elif type(facts) is f.IntentResolved:
            chain.verdicts[facts.intent] = event.header.actor, facts
        elif type(facts) is f.StatementMatched:
            chain.statement = event
        if isinstance(facts, oversight.FACTS):
            before = chain.overseen.get(facts.intent, oversight.NONE)
            chain.overseen[facts.intent] = before.after(event)

    def _damage(self, seq: int | None, kind: DamageKind, detail: str) -> Damaged:
        return Damaged(self._chain.id, seq, kind, detail)


def _commitment(salt: str, content: bytes) -> str | None:
    try:
        key = bytes.fromhex(salt)
    except ValueError:
        return None
    return commit(key, content) if len(key) == SALT_BYTES else None
