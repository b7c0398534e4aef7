"""Copies the evidence for a scope out of one snapshot. It judges nothing: the verifier does.

A task with any match comes whole, so that what its events mean can be checked. Payloads come only
for the matches, and for the calls that those are about.
"""

import functools
from collections.abc import Collection, Iterator
from typing import IO, Any
from uuid import UUID

import msgspec

from ledger.exports import requests
from ledger.format import events, packing, records
from ledger.format import facts as f
from ledger.format.bundle import layout
from ledger.format.events import SYSTEM
from ledger.format.findings import Progress
from ledger.format.records import encode
from ledger.format.streams import Row, by_key
from ledger.format.tlog import merkle
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.sealing import tree
from ledger.store import keyfile, reading
from ledger.store.database import query, stream

_SEALED = "ledger_event event JOIN ledger_leaf USING (chain, seq)"
_MATCH = """(
    (%(start)s::timestamptz IS NULL OR at >= %(start)s)
    AND (%(end)s::timestamptz IS NULL OR at < %(end)s)
    AND (%(agents)s::text[] IS NULL OR agent = ANY(%(agents)s))
    AND (%(task)s::uuid IS NULL OR chain = %(task)s))"""
_CHOSEN = f"(SELECT chain FROM {_SEALED} WHERE {_MATCH} UNION SELECT '{SYSTEM}') chosen"
_CARRIED = f"""{_SEALED} JOIN {_CHOSEN} USING (chain)
    WHERE (chain <> '{SYSTEM}' OR %(complete)s OR seq = ANY(%(system)s::bigint[]))"""

_RANGE = f"""
SELECT min(index) FILTER (WHERE at > %(start)s::timestamptz - %(margin)s),
       max(index) FILTER (WHERE at < %(end)s::timestamptz + %(margin)s)
  FROM {_SEALED}"""
_IN_RANGE = "index >= %(low)s AND index < %(high)s"
_EVENTS = f"""
SELECT chain::text, seq, index, header, salt, facts, {_MATCH}
  FROM {_CARRIED} ORDER BY event.chain, seq"""
_PARTS = f"""
SELECT chain::text, commitment, key, CASE WHEN length(ciphertext) < 8192 THEN ciphertext END
  FROM ledger_part part JOIN {_CHOSEN} USING (chain) ORDER BY part.chain"""
_PART = "SELECT key, ciphertext FROM ledger_part WHERE chain = %(chain)s AND commitment = %(part)s"


def touches(scope: layout.ExportScope, chains: Collection[UUID]) -> bool:
    """Whether a bundle of that scope has payloads of any of these chains."""
    sql = f"SELECT FROM ledger_event WHERE chain = ANY(%(chains)s::uuid[]) AND {_MATCH} LIMIT 1"
    values = records.fields(scope) | {"agents": list(scope.agents) if scope.agents else None}
    return bool(query(sql, values | {"chains": list(chains)}))


class Evidence:
    """Make and use it inside a snapshot."""

    def __init__(self, request: events.Event) -> None:
        asked = request.facts
        assert isinstance(asked, f.ExportRequested)
        self._asked, self._seq = asked, request.header.seq
        self.scope, self.at = requests.scope_of(asked), tree.head()
        self._values: dict[str, Any] = records.fields(self.scope) | {
            "agents": list(asked.agents) if asked.agents else None,
            "complete": not (asked.limited or asked.task),
            "system": list(self._system),
        }
        self.range = self._range(self.at) if self._values["complete"] else None
        self._values |= {"low": 0, "high": 0}
        if self.range:
            self._values |= {"low": self.range.start, "high": self.range.end}

    def write(self, files: dict[str, IO[bytes]], progress: Progress) -> None:
        """One file for each of `layout.EVIDENCE`."""
        files[layout.CHECKPOINT].write(self.at.note.encode())
        outside = f"SELECT header FROM {_CARRIED} AND NOT ({_IN_RANGE}) ORDER BY index"
        inside = f"SELECT header FROM {_SEALED} WHERE {_IN_RANGE} ORDER BY index"
        headers = {layout.HEADERS: inside, layout.CONTEXT: outside}
        for name, sql in (headers if self.range else {layout.HEADERS: outside}).items():
            files[name].writelines(line + b"\n" for (line,) in stream(sql, self._values))
        for key, (rows, parts) in by_key(
            stream(_EVENTS, self._values), stream(_PARTS, self._values)
        ):
            wanted = self._write_chain(key, rows, files)
            _write_parts(chain := UUID(key), parts, wanted, files[layout.PARTS])
            progress(chain.int / 2**128)

    def _range(self, at: Checkpoint) -> layout.Range:
        """From the last leaf well before the period to the first that is well after it."""
        start, end = 0, at.size
        if self.scope.start or self.scope.end:
            [(first, last)] = query(_RANGE, self._values | {"margin": layout.MARGIN})
            if self.scope.start:
                start = max((at.size if first is None else first) - 1, 0)
            if self.scope.end:
                end = min(1 if last is None else last + 2, at.size)
        return layout.Range(
            start=start,
            end=end,
            frontier=tuple(hash.hex() for hash in merkle.Frontier.at(start, tree.read).hashes),
            consistency=tuple(
                hash.hex() for hash in merkle.prove_consistency(end, at.size, tree.read)
            ),
        )

    @functools.cached_property
    def _system(self) -> dict[int, list[str]]:
        """The system chain's events that come along, each with those of its parts that do."""
        found = reading.system_events(layout.GOVERNING, skip_damaged=True)
        if not self._asked.limited:
            shown = {e.header.seq: _shown(e.facts.parts) for e in found}
            bare = (e.header.seq for e in found if e.header.type in layout.HOLDS)
            return shown | {seq: [] for seq in (*bare, self._seq)}
        own = _bearing_on(self._asked.agents or (), found)
        names = {e.header.seq: [e.facts.parts["name"]] for e in own if "name" in e.facts.parts}
        return {event.header.seq: [] for event in own} | names | {self._seq: []}

    def _write_chain(
        self, chain: str, rows: Iterator[Row], files: dict[str, IO[bytes]]
    ) -> set[str]:
        """Returns the parts that must come too."""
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
            body = {
                "chain": chain,
                "seq": seq,
                "salt": salt.hex(),
                "facts": facts.decode(errors="replace"),
            }
            _write_line(files[layout.BODIES], body)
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
            _write_line(
                files[layout.CHAINS],
                {"chain": chain, "seq": last[1], "hash": events.leaf_hash(last[3])},
            )
        return wanted.union(*(of_intents.get(intent, ()) for intent in touched))

    def _prove(self, row: Row, file: IO[bytes]) -> None:
        """The end of a run of events. Its links prove the rest of the run."""
        chain, seq, index, *_ = row
        if not self._values["low"] <= index < self._values["high"]:
            path = [hash.hex() for hash in merkle.prove_inclusion(index, self.at.size, tree.read)]
            _write_line(file, {"chain": chain, "seq": seq, "index": index, "path": path})


def _bearing_on(agents: tuple[str, ...], found: list[events.Event]) -> list[events.Event]:
    """Without the accounts, groups, grants, holds and erasures that may be about other agents."""
    grants = [
        e.facts
        for e in found
        if isinstance(e.facts, f.RoleFacts) and e.facts.agent in (None, *agents)
    ]
    groups = {grant.group for grant in grants} | {None}
    members = (e.facts for e in found if isinstance(e.facts, f.MemberAdded))
    accounts = (
        {g.account for g in grants} | {m.account for m in members if m.group in groups} | {None}
    )
    return [
        event
        for event in found
        if not isinstance(event.facts, f.ErasureRequested | f.HoldPlaced | f.HoldReleased)
        and getattr(event.facts, "agent", None) in (None, *agents)
        and getattr(event.facts, "group", None) in groups
        and getattr(event.facts, "account", None) in accounts
    ]


def _skim(facts: bytes) -> tuple[str | None, list[str]]:
    """The intent and the parts that these facts name. Damaged ones name none."""
    try:
        parsed = msgspec.json.decode(facts)
        return parsed.get("intent"), _shown(parsed["parts"])
    except (ValueError, KeyError, AttributeError):
        return None, []


def _shown(parts: dict[str, str]) -> list[str]:
    return [commitment for name, commitment in parts.items() if not name.startswith(packing.SECRET)]


def _write_parts(chain: UUID, rows: Iterator[Row], wanted: set[str], file: IO[bytes]) -> None:
    """With the pieces that they are made of, which an event outside the scope may have brought."""
    keys, missing = keyfile.keys(), list[str]()

    def write(commitment: str, key: str, ciphertext: bytes) -> None:
        salt, content = keys.open(chain, commitment, key, ciphertext) or (b"", b"")
        part = {"commitment": commitment, "salt": salt.hex(), "content": content.decode()}
        _write_line(file, {"chain": name} | part)
        missing.extend(new := set(packing.references(content, secrets=False)) - wanted - extra)
        extra.update(new)

    name, extra = str(chain), set[str]()
    for _, commitment, key, ciphertext in rows:
        if commitment in wanted and ciphertext is None:
            missing.append(commitment)
        elif commitment in wanted:
            write(commitment, key, ciphertext)
    while missing:
        commitment = missing.pop()
        for key, ciphertext in query(_PART, {"chain": chain, "part": commitment}):
            write(commitment, key, ciphertext)


def _write_line(file: IO[bytes], record: dict[str, Any]) -> None:
    file.write(encode(record))
    file.write(b"\n")
