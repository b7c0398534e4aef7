"""Reads the ids and numbers that the audit pages take."""

from uuid import UUID

from ledger.errors import Invalid


def uuid(text: str, kind: str) -> UUID:
    try:
        return UUID(text.strip())
    except ValueError:
        message = f"{text[:60]!r} is not the id of any {kind}. Copy the whole id from its page."
        raise Invalid("invalid_field", message) from None


def number(asked: dict[str, str], name: str) -> int:
    text = asked.get(name, "").strip().replace(",", "")
    if not (text.isdecimal() and len(text) < 16):
        raise Invalid("invalid_parameter", f"{name.capitalize()} must be a whole number of events.")
    return int(text)
