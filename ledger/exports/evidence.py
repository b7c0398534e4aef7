"""Copies a bundle's evidence out of one snapshot. Checking it is left to the verifier.

A match is an event in the export's scope. A task with any match is included whole, so that the
verifier can fold it. Payloads are included only for matches, and for the calls that they are about.
"""

from collections.abc import Iterator
from typing import IO, Any
from uuid import UUID

import msgspec

from ledger.exports import requests
from ledger.format import events, packing
from ledger.format import facts as f
from ledger.format.bundle import layout
from ledger.format.events import SYSTEM
from ledger.format.findings import Progress
from ledger.format.records import encode
from ledger.format.streams import Row, by_key
from ledger.format.tlog import merkle
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.models import Part
from ledger.models.record import part_among
from ledger.sealing import tree
from ledger.store import keyfile, reading
from ledger.store.queries import exports as queries


class Evidence:
    """The evidence for one `export.requested` event. Make and use it inside a snapshot."""

    def __init__(self, request: events.Event) -> None:
        asked = request.facts
        assert isinstance(asked, f.ExportRequested)
        self.scope, self.at = requests.scope_of(asked), tree.head()
        self._system = _system_events(asked)
        self._system[request.header.seq] = []
        # An extract has no range of leaves, and so does not prove that it is complete.
        self.range = None if asked.limited or asked.task else self._range(self.at)
        self._leaves = range(self.range.start, self.range.end) if self.range else range(0)

    def write(self, files: dict[str, IO[bytes]], progress: Progress) -> None:
        """`files` has an open file for each name in `layout.EVIDENCE`."""
        files[layout.CHECKPOINT].write(self.at.note.encode())
        system = None if self.range else list(self._system)
        outside = queries.headers_outside(self._leaves, self.scope, system)
        headers = {layout.HEADERS: outside}
        if self.range:
            headers = {
                layout.HEADERS: queries.headers_inside(self._leaves),
                layout.CONTEXT: outside,
            }
        for name, lines in headers.items():
            files[name].writelines(line + b"\n" for (line,) in lines)
        streams = queries.events(self.scope, system), queries.parts(self.scope)
        for key, (rows, parts) in by_key(*streams):
            wanted = self._write_chain(key, rows, files)
            _write_parts(chain := UUID(key), parts, wanted, files[layout.PARTS])
            progress(chain.int / 2**128)

    def _range(self, at: Checkpoint) -> layout.Range:
        """From the last leaf well before the period to the first that is well after it."""
        start, end = 0, at.size
        if self.scope.start or self.scope.end:
            first, last = queries.period_edges(self.scope)
            if self.scope.start:
                start = max((at.size if first is None else first) - 1, 0)
            if self.scope.end:
                end = min(1 if last is None else last + 2, at.size)
        frontier = tuple(map(bytes.hex, merkle.Frontier.at(start, tree.read).hashes))
        proof = tuple(map(bytes.hex, merkle.prove_consistency(end, at.size, tree.read)))
        return layout.Range(start=start, end=end, frontier=frontier, consistency=proof)

    def _write_chain(
        self, chain: str, rows: Iterator[Row], files: dict[str, IO[bytes]]
    ) -> set[str]:
        """Write one chain's bodies and proofs, and return the commitments of the parts it needs."""
        is_task, last = chain != str(SYSTEM), None
        wanted: set[str] = set()
        of_intents: dict[str | None, list[str]] = {}
        touched = set()
        for row in rows:
            _, seq, _, _, salt, facts, matches = row
            if last and seq != last[1] + 1:
                self._prove(last, files[layout.PROOFS])
            last = row
            if not (is_task or matches or seq in self._system):
                continue
            body = {"salt": salt.hex(), "facts": facts.decode(errors="replace")}
            _write_line(files[layout.BODIES], {"chain": chain, "seq": seq} | body)
            intent, parts = _skim(facts)
            if matches:
                wanted.update(parts)
                touched.add(intent)
            elif not is_task:
                wanted.update(self._system[seq])
            elif intent:
                of_intents.setdefault(intent, []).extend(parts)
        if last:
            self._prove(last, files[layout.PROOFS])
            end = {"chain": chain, "seq": last[1], "hash": events.leaf_hash(last[3])}
            _write_line(files[layout.CHAINS], end)
        return wanted.union(*(of_intents.get(intent, ()) for intent in touched))

    def _prove(self, row: Row, file: IO[bytes]) -> None:
        """Prove the last of a run of consecutive events. Its hash links prove the others."""
        chain, seq, index, *_ = row
        if index not in self._leaves:
            path = [hash.hex() for hash in merkle.prove_inclusion(index, self.at.size, tree.read)]
            _write_line(file, {"chain": chain, "seq": seq, "index": index, "path": path})


def _system_events(asked: f.ExportRequested) -> dict[int, list[str]]:
    """The system chain's events to include even if they do not match, with their parts."""
    included: dict[int, list[str]] = {}
    found = reading.system_events(layout.GOVERNING, skip_damaged=True)
    for event in _relevant_to(asked.agents or (), found) if asked.limited else found:
        parts = event.facts.parts
        if asked.limited:
            parts = {"name": parts["name"]} if "name" in parts else {}
        included[event.header.seq] = [] if event.header.type in layout.HOLDS else _shown(parts)
    return included


def _relevant_to(agents: tuple[str, ...], found: list[events.Event]) -> list[events.Event]:
    """Leave out the accounts, groups, grants, holds and erasures that may concern other agents."""
    roles = [event.facts for event in found if isinstance(event.facts, f.RoleFacts)]
    grants = [grant for grant in roles if grant.agent in (None, *agents)]
    groups = {None, *(grant.group for grant in grants)}
    members = (event.facts for event in found if isinstance(event.facts, f.MemberAdded))
    accounts = {None, *(grant.account for grant in grants)}
    accounts.update(member.account for member in members if member.group in groups)
    return [
        event
        for event in found
        if not isinstance(event.facts, f.ErasureRequested | f.HoldPlaced | f.HoldReleased)
        and getattr(event.facts, "agent", None) in (None, *agents)
        and getattr(event.facts, "group", None) in groups
        and getattr(event.facts, "account", None) in accounts
    ]


def _skim(facts: bytes) -> tuple[str | None, list[str]]:
    """The intent and the parts that these facts name, or none if the facts are damaged."""
    try:
        parsed = msgspec.json.decode(facts)
        return parsed.get("intent"), _shown(parsed["parts"])
    except (ValueError, KeyError, AttributeError):
        return None, []


def _shown(parts: dict[str, str]) -> list[str]:
    return [commitment for name, commitment in parts.items() if not name.startswith(packing.SECRET)]


def _write_parts(chain: UUID, rows: Iterator[Row], wanted: set[str], file: IO[bytes]) -> None:
    """Write the wanted parts and their pieces, which events outside the scope may have stored."""
    keys, name, missing, seen = keyfile.keys(), str(chain), list[str](), set(wanted)

    def write(commitment: str, key: str, ciphertext: bytes) -> None:
        salt, content = keys.open(chain, commitment, key, ciphertext) or (b"", b"")
        part = {"commitment": commitment, "salt": salt.hex(), "content": content.decode()}
        _write_line(file, {"chain": name} | part)
        pieces = set(packing.references(content, secrets=False)) - seen
        missing.extend(pieces)
        seen.update(pieces)

    for _, commitment, key, ciphertext in rows:
        if commitment in wanted and ciphertext is None:
            missing.append(commitment)
        elif commitment in wanted:
            write(commitment, key, ciphertext)
    while missing:
        for part in Part.objects.filter(part_among([missing.pop()]), chain=chain):
            write(part.commitment, part.key, bytes(part.ciphertext))


def _write_line(file: IO[bytes], record: dict[str, Any]) -> None:
    file.write(encode(record))
    file.write(b"\n")
