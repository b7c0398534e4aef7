"""What a revision of a call or a change of a prompt changed, field by field."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals.requests.lifecycle import MAX_ARGUMENT_BYTES
from console.http.pages import text, values
from counterfoil import codec
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.models import Approval, Task

_TOKEN = re.compile(r"[\w.@]{1,40}|\r\n|.", re.DOTALL)
_CONTEXT = 16  # Unchanged tokens that are shown on each side of a change.
_BRIDGED = 3  # Two changes with no more tokens than this between them are shown as one.
_MOST_COMPARED = 4000  # Comparing takes quadratic time, so more tokens count as one change.
_LONGEST = 600  # Tokens that are shown of one change. The request's page shows the whole value.


@dataclass(frozen=True)
class Difference:
    """`old` and `new` are HTML, or empty on the side that lacks the field."""

    part: str
    name: str
    old: str
    new: str


def of_revisions(
    actor: Actor, task: Task, revisions: Sequence[f.IntentRevised]
) -> dict[tuple[object, int], list[Difference]]:
    """Compare each revision with the request that it replaced. Keys are (intent, revision)."""
    requests = Approval.objects.filter(task=task.id, intent__in={r.intent for r in revisions})
    earlier = {(row.intent, row.revision + 1): row for row in requests}
    pairs = [
        (key, name, getattr(earlier[key], name), revised.parts.get(name))
        for revised in revisions
        if (key := (revised.intent, revised.revision)) in earlier
        for name in ("arguments", "before")
    ]
    wanted = [(task.id, name, commitment) for _, name, *both in pairs for commitment in both]
    loaded = values.previews(actor, wanted, MAX_ARGUMENT_BYTES)
    found: dict[tuple[object, int], list[Difference]] = {}
    for (key, name, _, _), *sides in zip(pairs, loaded[::2], loaded[1::2], strict=True):
        if all(side is None or side.part.state == "shown" for side in sides):
            found.setdefault(key, []).extend(_between(name, *sides))
    return found


def between(old: values.Value | None, new: values.Value | None) -> list[Difference] | None:
    """Compare two sets of arguments. Return None if the reader cannot see both."""
    if old and new and old.part.state == new.part.state == "shown":
        return _between("arguments", old, new)
    return None


def of_prompt(diff: values.Value | None) -> list[Difference]:
    """Show the part `diff` of `prompt.changed`, if the reader can see it."""
    content = diff.part.content if diff else None
    return [
        Difference("prompt", change["path"], *_marked(change["was"], change["now"]))
        for change in (codec.plain(content) if content else ())
        if isinstance(change, dict) and all(isinstance(side, str) for side in change.values())
    ]


def _by_name(value: values.Value | None) -> dict[str, tuple[str, str, str]]:
    """Return each field's label, its words and its raw form."""
    if value is None or value.readable is None:
        return {}
    raw = value.raw_fields
    if "" in raw:
        return {"": ("", values.as_lines(value.readable), raw[""])}
    return {f.name: (f.label, values.as_lines(f.value), raw[f.name]) for f in value.fields}


def _between(part: str, old: values.Value | None, new: values.Value | None) -> list[Difference]:
    before, after, found = _by_name(old), _by_name(new), []
    for name, (label, _, _) in (before | after).items():
        _, old_words, old_raw = before.get(name, ("", "", ""))
        _, new_words, new_raw = after.get(name, ("", "", ""))
        if old_raw == new_raw:
            continue
        # Some values differ only in their type or their line breaks, which the raw form shows.
        reads_alike = old_words.replace("\r\n", "\n") == new_words.replace("\r\n", "\n")
        sides = (old_raw, new_raw) if reads_alike else (old_words, new_words)
        found.append(Difference(part, label, *_marked(*sides)))
    return found


def _in_common(first: list[str], second: list[str]) -> int:
    """Return the length of their common prefix."""
    unlike = (i for i, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(unlike, min(len(first), len(second)))


def _marked(old: str, new: str) -> tuple[str, str]:
    """Return both sides as HTML, with changes marked and long unchanged runs left out."""
    sides = [_TOKEN.findall(old), _TOKEN.findall(new)]
    start = _in_common(*sides)
    shared_end = _in_common(*(side[start:][::-1] for side in sides))
    hunks = _hunks(*(side[start : len(side) - shared_end] for side in sides))

    def mark(side: int, tag: str) -> str:
        tokens = sides[side]
        lead = ["…"] * (start > _CONTEXT) + tokens[max(start - _CONTEXT, 0) : start]
        html = _html(lead)
        for same, *both in hunks:
            if not same:
                html += format_html("<{0}>{1}</{0}>", tag, _html(_first(both[side], _LONGEST)))
            elif len(run := both[side]) > 3 * _CONTEXT:
                html += _html([*run[:_CONTEXT], " … ", *run[-_CONTEXT:]])
            else:
                html += _html(run)
        return html + _html(_first(tokens[len(tokens) - shared_end :], _CONTEXT)) if tokens else ""

    return mark(0, "del"), mark(1, "ins")


def _hunks(old: list[str], new: list[str]) -> list[tuple[bool, list[str], list[str]]]:
    """Split both sides into runs, each given as (is unchanged, old tokens, new tokens)."""
    if max(len(old), len(new)) > _MOST_COMPARED:
        return [(False, old, new)]
    hunks, i, j = [], 0, 0
    for a, b, size in SequenceMatcher(None, old, new).get_matching_blocks():
        if size > _BRIDGED:
            hunks += [(False, old[i:a], new[j:b]), (True, old[a : a + size], new[b : b + size])]
            i, j = a + size, b + size
    return [*hunks, (False, old[i:], new[j:])]


def _html(tokens: list[str]) -> SafeString:
    return text.prose("".join(tokens))


def _first(tokens: list[str], most: int) -> list[str]:
    return tokens[:most] + ["…"] * (len(tokens) > most)
