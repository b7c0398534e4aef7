"""The raw form of a value: all of it, with nothing hidden and no two values alike."""

import math
import re
from decimal import Decimal
from uuid import UUID

from counterfoil.codec import scalars, tree
from counterfoil.codec.escapes import invisible, quote
from counterfoil.codec.tree import Node

_BRACKETS = {
    "list": ("[", "]"),
    "tuple": ("(", ")"),
    "set": ("set(", ")"),
    "frozenset": ("frozenset(", ")"),
}
_LABELS: dict[type, str] = {Decimal: "Decimal", UUID: "UUID"}
_CLASS = re.compile(r"[\w.]+:[\w.]+")
_FIELD = re.compile(r"\w+")


def render(data: bytes) -> str:
    return tree.read(data, lambda node: _show(node, ""))


def render_line(data: bytes) -> str:
    """Render a stored value on a single line."""
    return tree.read(data, one_line)


def one_line(node: Node) -> str:
    return _show(node, None)


def _show(node: Node, indent: str | None) -> str:
    """`indent` is that of the line on which the node starts, or None to stay on one line."""
    inner = None if indent is None else indent + "  "
    match node:
        case tree.Items(tag, items):
            opening, closing = _BRACKETS[tag]
            return _block(opening, [_show(item, inner) for item in items], closing, indent)
        case tree.Pairs(pairs):
            entries = [f"{one_line(key)}: {_show(item, inner)}" for key, item in pairs]
            return _block("{", entries, "}", indent)
        case tree.EnumMember(cls, name, value):
            member = "" if name is None else f".{_name(name, _FIELD)}"
            return f"<{_name(cls, _CLASS)}{member}: {_show(value, indent)}>"
        case tree.Struct():
            return _block(f"{_name(node.cls, _CLASS)}(", _entries(node, inner), ")", indent)
        case tree.Wrapped(_, cls, value, state, factory):
            entries = [_show(value, inner if state else indent), *_state(state, inner)]
            entries += [f"factory={_name(factory, _FIELD)}"] if factory else []
            return _block(f"{_name(cls, _CLASS)}(", entries, ")", indent if state else None)
        case tree.Secret(cls):
            return f"{_name(cls, _CLASS)}({tree.WITHHELD})"
        case tree.Timestamp(value, zone):
            details = (f", zone={quote(zone)}" if zone else "") + (", fold=1" if value.fold else "")
            return f'{type(value).__name__}("{value.isoformat()}"{details})'
    return _leaf(node)


def _entries(struct: tree.Struct, indent: str | None) -> list[str]:
    fields = [(_name(name, _FIELD) + "=", name, item) for name, item in struct.fields.items()]
    extra = [(one_line(key) + ": ", key, item) for key, item in struct.extra.pairs]
    entries = []
    for label, name, item in (*fields, *extra):
        # A tool can tell an unset field from one given its default, so an approver must too.
        note = " (not set)" if isinstance(name, str) and name in struct.unset else ""
        entries.append(label + _show(item, indent) + note)
    return entries + _state(struct.state or {}, indent)


def _state(state: dict[str, Node], indent: str | None) -> list[str]:
    """Show each attribute with a leading dot, to tell it from a field of the same name."""
    return [f".{_name(name, _FIELD)}={_show(item, indent)}" for name, item in state.items()]


def _leaf(value: tree.Leaf) -> str:
    match value:
        case str():
            return quote(value)
        case None | bool():
            return scalars.write(value)
        case int():
            return scalars.int_digits(value)
        case float() if math.isfinite(value):
            return repr(value)
        case bytes():
            return repr(value)
    return f'{_LABELS.get(type(value), type(value).__name__)}("{scalars.text_of(value)}")'


def _name(name: str, ordinary: re.Pattern[str]) -> str:
    """Quote a class's or a field's name unless it is ordinary, since the data could forge it."""
    return name if ordinary.fullmatch(name) and not invisible().search(name) else quote(name)


def _block(opening: str, entries: list[str], closing: str, indent: str | None) -> str:
    if indent is None or not entries:
        return opening + ", ".join(entries) + closing
    body = f",\n{indent}  ".join(entries)
    return f"{opening}\n{indent}  {body}\n{indent}{closing}"
