"""Writes the verifier's results as a page to print, a spreadsheet and JSON Lines."""

import csv
import html
import io
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import IO, Any

import msgspec

from counterfoil.codec import reveal
from ledger.format import facts as f
from ledger.format import roles
from ledger.format.bundle import effects, layout
from ledger.format.bundle.chains import Chain
from ledger.format.bundle.effects import EffectRow
from ledger.format.bundle.verifier import Conclusion
from ledger.format.events import SYSTEM
from ledger.format.plurals import counted
from ledger.format.records import encode

MOST_PRINTED = 10_000

# A spreadsheet would run text that starts like a formula, and round a long run of digits.
_NOT_TEXT = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[0-9]{12,}$")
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
        self._system, self._names = Chain(SYSTEM), dict[str, str]()
        self._outcomes: Counter[str] = Counter()
        self._scratch = sqlite3.connect("")
        self._scratch.executescript("PRAGMA journal_mode = OFF; CREATE TABLE effect (at, json)")

    def close(self) -> None:
        self._scratch.close()

    def add(self, chain: Chain) -> None:
        if chain.id == SYSTEM:
            self._system, self._names = chain, effects.names(chain)
        for effect in effects.effects(chain, self._names):
            self._outcomes[effect.outcome] += 1
            row = effect.requested_at.timestamp(), encode(effect._asdict())
            self._scratch.execute("INSERT INTO effect VALUES (?, ?)", row)

    def write(self, name: str, conclusion: Conclusion, file: IO[bytes]) -> None:
        if name == layout.EFFECTS_JSONL:
            file.writelines(line + b"\n" for line in self._lines())
            return
        encoding = "utf-8-sig" if name == layout.EFFECTS_CSV else "utf-8"  # Excel needs the mark.
        text = io.TextIOWrapper(file, encoding, newline="")
        if name == layout.EFFECTS_CSV:
            sheet = csv.writer(text)
            sheet.writerow(re.sub("_at$", "_at_utc", column) for column in EffectRow._fields)
            sheet.writerows(_cells(row) for row in self._rows())
        else:
            text.writelines(self._page(conclusion))
        text.detach()

    def _lines(self, limit: int = -1) -> Iterator[bytes]:
        sql = "SELECT json FROM effect ORDER BY at, rowid LIMIT ?"
        return (line for (line,) in self._scratch.execute(sql, [limit]))

    def _rows(self, limit: int = -1) -> Iterator[dict[str, Any]]:
        return map(msgspec.json.decode, self._lines(limit))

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
        yield "<h2>Calls</h2>"
        columns = ["Requested", "Agent", "Call", "Approval", "Policy", "Outcome"]
        yield from _table(columns, map(_call, self._rows(MOST_PRINTED)))
        yield _rest(conclusion.calls - MOST_PRINTED)
        yield from self._governance(conclusion.manifest.scope)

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
            "Exported": f"{_stamp(manifest.at)} by {exporter}, as {manifest.export}",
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

    def _governance(self, scope: layout.ExportScope) -> Iterator[str]:
        yield "<h2>Who held which role</h2>"
        held = (
            [
                self._who(f"user:{tenure.held.account}"),
                _text(tenure.held.role),
                _text(tenure.held.agent or "Every agent"),
                _text(f"Group {tenure.held.group}" if tenure.held.group else "Own grant"),
                *_span(tenure),
            ]
            for tenure in roles.tenures(self._system.governing, roles.Access.holdings)
            if tenure.overlaps(scope.start, scope.end)
            and (scope.agents is None or tenure.held.agent in (None, *scope.agents))
        )
        yield from _table(["Account", "Role", "On", "Through", "From", "Until"], sorted(held))
        yield "<h2>Who was in which group</h2>"
        members = (
            [_text(t.held.group), self._who(f"user:{t.held.account}"), *_span(t)]
            for t in roles.tenures(self._system.governing, roles.Access.memberships)
            if t.overlaps(scope.start, scope.end)
        )
        yield from _table(["Group", "Account", "From", "Until"], sorted(members))
        applied = (
            [str(e.facts.version), _time(e.header.at), self._who(e.header.actor), _part(e.facts)]
            for e in self._system.governing
            if isinstance(e.facts, f.PolicyApplied)
        )
        yield "<h2>Policy versions</h2><p>Version 0 is the empty policy.</p>"
        yield from _table(["Version", "Applied", "By", "Its text in parts.jsonl"], applied)
        yield "<h2>Retention and erasure</h2>"
        yield from _table(["When", "By", "What"], self._removals())

    def _removals(self) -> Iterator[list[str]]:
        for event in self._system.governing:
            match event.facts:
                case f.RetentionSet(agent=agent, days=days):
                    what = f"Retention of {agent}, in days: {days or 'no limit'}"
                case f.ErasureRequested(request=request, parts=parts):
                    what = f"Request {request}: {effects.quote(self._system, parts.get('reason'))}"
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


def _cells(row: dict[str, Any]) -> Iterator[object]:
    for column, value in row.items():
        if isinstance(value, list):
            value = "; ".join(value)
        if isinstance(value, str):
            value = _stamp(value) if column.endswith("_at") else reveal(value)
            value = f"'{value}" if _NOT_TEXT.match(value) else value
        yield value


def _call(row: dict[str, Any]) -> list[str]:
    verbs = {"approved_by": "Approved", "rejected_by": "Rejected", "sent_back_by": "Sent back"}
    votes = [f"{verb} by {', '.join(row[key])}" for key, verb in verbs.items() if row[key]]
    if 0 < len(row["approved_by"]) < row["approvals_needed"]:
        votes[0] += f" ({len(row['approved_by'])} of the {row['approvals_needed']} needed)"
    origin = f"task {row['task'][:8]}, started by {row['started_by']}"
    ground = re.sub("^tool_", "the tool's ", row["ground"])
    unasked = "None given" if row["ruling"] == "ask" else "Not asked for"
    flags = ", ".join(row["exceptions"])
    said = row["verdict"] and f"{row['settled_by']} {_VERDICTS[row['verdict']]}"
    return [
        _time(row["requested_at"]),
        f"{_text(row['agent'])}<small>{_text(origin)}</small>",
        f"{_text(row['tool'])}<small><code>{_text(row['arguments'])}</code></small>",
        _text(". ".join(votes) or unasked),
        f"Version {row['policy_version']}<small>{row['ruling']}, by {_text(ground)}</small>",
        f"{row['outcome'].replace('_', ' ').capitalize()}<small>{_time(row['outcome_at'])}</small>"
        + (f"<strong>{_text(flags)}</strong>" if flags else "")
        + (f"<small>{_text(said)}: {_text(row['verdict_reason'])}</small>" if said else ""),
    ]


def _table(columns: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    """The cells must already be escaped as HTML."""
    opening = f"<table><thead><tr>{''.join(f'<th>{name}</th>' for name in columns)}</tr></thead>\n"
    for row in rows:
        yield f"{opening}<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n"
        opening = ""
    yield "<p>None.</p>\n" if opening else "</table>\n"


def _span(tenure: roles.Tenure[Any]) -> list[str]:
    return [_time(tenure.start), _time(tenure.end) if tenure.end else "Still held"]


def _rest(count: int) -> str:
    return f"<p>And {count:,} more. {layout.EFFECTS_CSV} has every call.</p>" if count > 0 else ""


def _part(facts: f.Facts) -> str:
    return f"<code>{_text(facts.parts.get('source', ''))}</code>"


def _text(words: object) -> str:
    return html.escape(reveal(str(words)))


def _stamp(moment: datetime | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return moment.astimezone(UTC).isoformat(" ", "seconds")[:19]


def _time(moment: datetime | str) -> str:
    return f"<time>{_stamp(moment)}</time>"
