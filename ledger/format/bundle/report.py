"""Writes the verifier's results as a page to print, a spreadsheet and JSON Lines."""

import hashlib
import html
import io
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import IO, Any

from counterfoil.codec import reveal
from ledger.format import facts as f
from ledger.format import roles
from ledger.format.bundle import effects, first_edition, layout, sheet, statements, values
from ledger.format.bundle.chains import Chain
from ledger.format.bundle.verifier import Conclusion
from ledger.format.events import SYSTEM
from ledger.format.plurals import counted
from ledger.format.records import encode

MOST_PRINTED = 10_000

_LONGEST_PRINTED = 4000
_OWN, _EARLIER, _FIRST_EDITION = range(3)
_LISTS = {layout.EFFECTS_CSV: _OWN, layout.EARLIER_CSV: _EARLIER}
_LISTS |= {layout.EFFECTS_JSONL: _OWN, layout.EARLIER_JSONL: _EARLIER}
_VERDICTS = {"happened": "said that it happened", "retry": "ran it again", "fail": "failed it"}
_STYLE = """
@page { size: A4 landscape; margin: 12mm }
body { margin: 32px; color: #1f2328; background: #fff; font: 13px/1.45 system-ui, sans-serif }
@media print { body { margin: 0; font-size: 11px } }
h1 { font-size: 22px; margin: 0 0 12px }
h2 { font-size: 15px; margin: 24px 0 6px; break-after: avoid }
p { margin: 6px 0 } small, dt, th { color: #59636e } small { display: block }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 24px; margin: 0 }
dd { margin: 0 }
table { width: 100%; border-collapse: collapse } tr { break-inside: avoid }
th, td { padding: 4px 12px 4px 0; border-bottom: 1px solid #d1d9e0 }
th, td { text-align: left; vertical-align: top }
th { font-weight: 500; white-space: nowrap }
time { white-space: nowrap; font-variant-numeric: tabular-nums }
code, dd { overflow-wrap: anywhere } code { font: 0.92em ui-monospace, Menlo, Consolas, monospace }
strong { color: #b42318 } td { unicode-bidi: isolate }
"""


class ReportWriter:
    """Give `add` to the verifier as its listener, then `write` each of `layout.REPORTS`."""

    def __init__(self) -> None:
        self._system: Chain | None = None
        self._names: dict[str, str] = {}
        self._outcomes: Counter[str] = Counter()
        self._earlier = 0
        self._matches: list[list[str]] = []
        self._differences: list[list[str]] = []
        self._difference_count = 0
        self._scratch = sqlite3.connect("")
        self._scratch.executescript("PRAGMA journal_mode = OFF; CREATE TABLE row (list, at, json)")

    def close(self) -> None:
        self._scratch.close()

    def add(self, chain: Chain) -> None:
        if chain.id == SYSTEM:
            self._system, self._names = chain, effects.names(chain)
        for call, is_earlier in chain.calls():
            row = effects.row(chain, call, self._names)
            if is_earlier:
                self._earlier += 1
            else:
                self._outcomes[row.outcome] += 1
            line = sheet.encode(row._asdict())
            self._keep(_EARLIER if is_earlier else _OWN, row.requested_at, line)
        if chain.statement and chain.state and chain.matches:
            self._matches.append(statements.match(chain, self._names))
            room = MOST_PRINTED - len(self._differences)
            self._differences += islice(statements.differences(chain, self._names), room)
            self._difference_count += len(chain.state.differences)
        if chain.manifest.has_first_edition:
            for old in first_edition.rows(chain, self._names):
                self._keep(_FIRST_EDITION, old["requested_at"], encode(old))

    def write(self, name: str, conclusion: Conclusion, file: IO[bytes]) -> None:
        if name.endswith(".jsonl"):
            file.writelines(self._lines(_LISTS[name]))
            return
        encoding = "utf-8-sig" if name in _LISTS else "utf-8"  # Excel needs the mark.
        text = io.TextIOWrapper(file, encoding, newline="")
        if name in _LISTS:
            sheet.write(text, lambda: self._rows(_LISTS[name]))
        else:
            text.writelines(self._page(conclusion))
        text.detach()

    def differing(self, manifest: layout.Manifest) -> str | None:
        """The name of a file of the bundle's own rows that the evidence does not bear out."""
        lists = {layout.EFFECTS_JSONL: _OWN, layout.EARLIER_JSONL: _EARLIER}
        if manifest.has_first_edition:
            lists = {layout.EFFECTS_JSONL: _FIRST_EDITION}
        for name, which in lists.items():
            digest = hashlib.sha256()
            for line in self._lines(which):
                digest.update(line)
            if name not in manifest.files or manifest.files[name].sha256 != digest.hexdigest():
                return name
        return None

    def _keep(self, which: int, at: datetime, line: bytes) -> None:
        self._scratch.execute("INSERT INTO row VALUES (?, ?, ?)", (which, at.timestamp(), line))

    def _lines(self, which: int, limit: int = -1) -> Iterator[bytes]:
        sql = "SELECT json FROM row WHERE list = ? ORDER BY at, rowid LIMIT ?"
        return (line + b"\n" for (line,) in self._scratch.execute(sql, [which, limit]))

    def _rows(self, which: int, limit: int = -1) -> Iterator[sheet.Row]:
        return map(sheet.decode, self._lines(which, limit))

    def _page(self, conclusion: Conclusion) -> Iterator[str]:
        yield (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
            '<meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            f"<title>Audit report</title><style>{_STYLE}</style>\n<h1>Audit report</h1>\n"
        )
        yield from self._summary(conclusion)
        if found := conclusion.found.damage:
            yield f"<h2><strong>Damage: {counted(conclusion.found.count, 'finding')}</strong></h2>"
            yield "<p>The calls of a damaged task are not listed below.</p>"
            yield from _table(["Kind", "Finding"], ([d.kind, _text(d)] for d in found))
        yield "<h2>Exceptions</h2>"
        listed, total = conclusion.irregularities, conclusion.counts.total()
        rows = ([item.kind.capitalize(), _text(item.detail)] for item in listed)
        yield from _table(["Kind", "Where"], rows)
        yield _rest(total - len(listed))
        yield (
            "<h2>Calls</h2><p>A call belongs to the period in which it was requested, "
            "and is shown as it stood at the end of that period.</p>"
        )
        columns = ["Requested", "Agent", "Call", "Approval", "Policy", "Outcome"]
        yield from _table(columns, map(_call, self._rows(_OWN, MOST_PRINTED)))
        yield _rest(conclusion.calls - MOST_PRINTED)
        if self._earlier:
            yield (
                "<h2>Earlier calls</h2><p>These belong to an earlier period, and are not counted "
                "above. Something happened to them in this one, at whose end they stood so.</p>"
            )
            yield from _table(columns, map(_call, self._rows(_EARLIER, MOST_PRINTED)))
            yield _rest(self._earlier - MOST_PRINTED, layout.EARLIER_CSV)
        yield from self._statements()
        system = self._system or Chain(SYSTEM, conclusion.manifest)  # It may be damaged.
        yield from self._governance(system, conclusion.manifest.scope)

    def _summary(self, conclusion: Conclusion) -> Iterator[str]:
        manifest, found = conclusion.manifest, conclusion.found
        outcomes = ", ".join(f"{n:,} {word}" for word, n in self._outcomes.most_common())
        exporter = self._names.get(manifest.by, manifest.by)
        unknown = "Not established: see the damage below."
        lines = {
            "Scope": f"Events of {manifest.scope}",
            "Contents": conclusion.totals,
            "Outcomes": outcomes.replace("_", " ") or "None",
            "Completeness": unknown if found.count else conclusion.completeness,
            "Exported": f"{sheet.stamp(manifest.at)} by {exporter}, as {manifest.export}",
            "Checkpoint": f"{counted(conclusion.at.size, 'event')} of {conclusion.at.origin}",
            "Root": conclusion.at.root.hex(),
        }
        terms = "".join(f"<dt>{term}</dt><dd>{_text(value)}</dd>" for term, value in lines.items())
        yield f"<dl>{terms}</dl>"
        yield (
            "<p>Times are UTC. This page proves nothing by itself. With a key from elsewhere, "
            "<code>counterfoil verify BUNDLE --key KEY --report FOLDER</code> checks the evidence "
            "and writes this page again from it.</p>"
        )

    def _statements(self) -> Iterator[str]:
        yield (
            "<h2>Statements</h2><p>These are the matches of a provider's statement that were made, "
            "or had a difference explained, in this period.</p>"
        )
        matches = ([*map(_text, row)] for row in sorted(self._matches))
        yield from _table(statements.MATCH_COLUMNS, matches)
        if self._differences:
            yield "<h2>Differences from statements</h2>"
            rows = ([*map(_text, row)] for row in self._differences)
            yield from _table(statements.DIFFERENCE_COLUMNS, rows)
            if more := self._difference_count - len(self._differences):
                yield f"<p>And {more:,} more, in the statement.differed events of bodies.jsonl.</p>"

    def _governance(self, system: Chain, scope: layout.ExportScope) -> Iterator[str]:
        yield "<h2>Who held which role</h2>"
        held = (
            [
                self._who(f"user:{tenure.held.account}"),
                _text(tenure.held.role),
                _text(tenure.held.agent or "Every agent"),
                _text(f"Group {tenure.held.group}" if tenure.held.group else "Own grant"),
                *_span(tenure),
            ]
            for tenure in roles.tenures(system.governing, roles.Access.holdings)
            if tenure.overlaps(scope.start, scope.end)
            and (scope.agents is None or tenure.held.agent in (None, *scope.agents))
        )
        yield from _table(["Account", "Role", "On", "Through", "From", "Until"], sorted(held))
        yield "<h2>Who was in which group</h2>"
        members = (
            [_text(t.held.group), self._who(f"user:{t.held.account}"), *_span(t)]
            for t in roles.tenures(system.governing, roles.Access.memberships)
            if t.overlaps(scope.start, scope.end)
        )
        yield from _table(["Group", "Account", "From", "Until"], sorted(members))
        applied = (
            [str(e.facts.version), _time(e.header.at), self._who(e.header.actor), _part(e.facts)]
            for e in system.governing
            if isinstance(e.facts, f.PolicyApplied)
        )
        yield "<h2>Policy versions</h2><p>Version 0 is the empty policy.</p>"
        yield from _table(["Version", "Applied", "By", "Its text in parts.jsonl"], applied)
        yield "<h2>Retention and erasure</h2>"
        yield from _table(["When", "By", "What"], self._removals(system))

    def _removals(self, system: Chain) -> Iterator[list[str]]:
        for event in system.governing:
            match event.facts:
                case f.RetentionSet(agent=agent, days=days):
                    what = f"Retention of {agent}, in days: {days or 'no limit'}"
                case f.ErasureRequested(request=request, parts=parts):
                    what = f"Request {request}: {values.quote(system, parts.get('reason'))}"
                case f.HoldPlaced(hold=hold, task=task, agent=agent):
                    on = f"task {task}" if task else f"agent {agent}" if agent else "a data subject"
                    what = f"Legal hold {hold} placed on {on}"
                case f.HoldReleased(hold=hold):
                    what = f"Legal hold {hold} released"
                case _:
                    continue
            yield [_time(event.header.at), self._who(event.header.actor), _text(what)]

    def _who(self, actor: str) -> str:
        return _text(self._names.get(actor, actor))


def _call(row: dict[str, Any]) -> list[str]:
    verbs = {"approved_by": "Approved", "rejected_by": "Rejected", "sent_back_by": "Sent back"}
    votes = [f"{verb} by {', '.join(row[key])}" for key, verb in verbs.items() if row[key]]
    if 0 < len(row["approved_by"]) < row["approvals_needed"]:
        votes[0] += f" ({len(row['approved_by'])} of the {row['approvals_needed']} needed)"
    approved = f"<small>{_time(row['approved_at'])}</small>" if row["approved_at"] else ""
    origin = f"task {row['task'][:8]}, started by {row['started_by']}"
    if behind := [name for name in row["requested_by"] if name != row["started_by"]]:
        origin += f", for {', '.join(behind)}"
    call = f"{_text(row['tool'])}<small>{_value(row, 'arguments')}</small>"
    if row["edited_by"]:
        call += (
            f"<small>Edited by {_text(', '.join(row['edited_by']))} at {_time(row['edited_at'])}: "
            f"{_text(row['edit_reason'])}</small>"
            f"<small>The agent asked for {_value(row, 'requested_arguments')}</small>"
        )
    reversal = row["reversed_by"] and f"Reversed by {row['reversed_by']}: {row['reversal_reason']}"
    ground = re.sub("^tool_", "the tool's ", row["ground"])
    unasked = "None given" if row["ruling"] == "ask" else "Not asked for"
    flags = ", ".join(row["exceptions"])
    said = row["verdict"] and f"{row['settled_by']} {_VERDICTS[row['verdict']]}"
    outcome = "Sent back" if row["sent_back_by"] else row["outcome"].replace("_", " ").capitalize()
    return [
        _time(row["requested_at"]),
        f"{_text(row['agent'])}<small>{_text(origin)}</small>",
        call,
        _text(". ".join(votes) or unasked) + approved,
        f"Version {row['policy_version']}<small>{row['ruling']}, by {_text(ground)}</small>",
        f"{outcome}<small>{_time(row['outcome_at'])}</small>"
        + (f"<strong>{_text(flags)}</strong>" if flags else "")
        + (f"<small>{_text(said)}: {_text(row['verdict_reason'])}</small>" if said else "")
        + (f"<small>{_text(reversal)}</small>" if reversal else ""),
    ]


def _value(row: sheet.Row, field: str) -> str:
    if why := row["omitted"].get(field):
        return "(too large: see parts.jsonl)" if why == "large" else f"({why})"
    text = sheet.as_json(row[field])
    rest = "… (the rows have all of it)" if len(text) > _LONGEST_PRINTED else ""
    return f"<code>{html.escape(text[:_LONGEST_PRINTED])}</code>{rest}"


def _table(columns: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    """The cells must already be escaped as HTML."""
    opening = f"<table><thead><tr>{''.join(f'<th>{name}</th>' for name in columns)}</tr></thead>\n"
    for row in rows:
        yield f"{opening}<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n"
        opening = ""
    yield "<p>None.</p>\n" if opening else "</table>\n"


def _span(tenure: roles.Tenure[Any]) -> list[str]:
    return [_time(tenure.start), _time(tenure.end) if tenure.end else "Still held"]


def _rest(count: int, file: str = layout.EFFECTS_CSV) -> str:
    return f"<p>And {count:,} more. {file} has every call.</p>" if count > 0 else ""


def _part(facts: f.Facts) -> str:
    return f"<code>{_text(facts.parts.get('source', ''))}</code>"


def _text(words: object) -> str:
    return html.escape(reveal(str(words)))


def _time(moment: datetime | str) -> str:
    return f"<time>{sheet.stamp(moment)}</time>"
