"""Lets a form say what its page showed, so that it cannot undo a change that nobody saw.

The view describes what it shows as a mapping, and gives that to the template as `seen`. Each form
includes `shared/seen.html`. `page.unchanged` makes a precondition that compares it with the same
mapping as it is now, and an action on a task checks that inside its decision. Where an action
takes a lock instead, the view takes it first, and calls `page.require_unchanged`.

A version has one keyed hash for each entry. So an action can depend on only some of the entries, a
refusal can tell which of them changed, and the page reveals none.
"""

from collections.abc import Mapping

from django.http import QueryDict

from ledger.store import keyfile


def of(seen: Mapping[str, object]) -> str:
    return " ".join(_hash(name, as_sent(value)) for name, value in seen.items())


def changed(sent: QueryDict, now: Mapping[str, object]) -> dict[str, object]:
    """Return the entries that the page did not show so. A form with no version depends on none."""
    if "seen" not in sent:
        return {}
    hashes = str(sent["seen"]).split()
    return {name: value for name, value in now.items() if _hash(name, as_sent(value)) not in hashes}


def merged(sent: QueryDict, changes: Mapping[str, object]) -> QueryDict:
    """Put each change into the field of its name, unless the person changed that field too."""
    hashes, data = str(sent["seen"]).split(), sent.copy()
    for name, value in changes.items():
        if _hash(name, as_sent(sent.getlist(name))) in hashes:
            data.setlist(name, as_sent(value))
    return data


def as_sent(value: object) -> list[str]:
    """Write a value as a browser sends it from a control."""
    if isinstance(value, bool):
        return ["on"] if value else []
    values = value if isinstance(value, list | tuple | set) else [value]
    return sorted(str(each) for each in values if each not in (None, ""))


def _hash(name: str, values: list[str]) -> str:
    return keyfile.keys().mac("form version", ascii([name, values]).encode())[:8].hex()
