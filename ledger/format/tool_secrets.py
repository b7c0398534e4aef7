"""Finds the secret arguments of tool calls in a model's prompt or reply, and cuts them out.

Every provider words a tool call differently, so a call is any object or text that names the tool
and gives a value to one of its secret arguments. That value is withheld, and so is every other
string that repeats it. A string is always withheld whole, even if it is a JSON text of arguments.
"""

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ledger.format import packing

_GIVES = r"""\\*["']?\s*[:=]\s*(?=[-\d"'\[{\\])"""
"""Matches what follows an argument's name in a text, up to the start of a literal value."""
_SHORTEST = 4
"""A shorter secret is withheld where it is given, but is too common to look for elsewhere."""
_END = 16
"""Error messages quote only the two ends of a long value, so this much of each is secret too."""


@dataclass(eq=False)
class _Node:
    """One JSON value, and where its text is."""

    start: int
    end: int = 0
    parent: "_Node | None" = None
    name: str | None = None
    """Its key, if it is a member of an object."""
    scalar: Any = None
    inner: list["_Node"] = field(default_factory=list)

    def walk(self) -> Iterator["_Node"]:
        todo = [self]
        while todo:
            yield (node := todo.pop())
            todo += node.inner

    @property
    def is_tagged(self) -> bool:
        """Whether this is the stored form of a type that JSON lacks, such as a decimal."""
        return any(member.name == "$" for member in self.inner)


class ToolSecretFinder:
    """Learns secrets from the values that it reads, and then hides them in any value."""

    def __init__(self, declared: Collection[tuple[str, str]]) -> None:
        """`declared` has each secret argument, as (its tool's name, its own name)."""
        self._arguments: dict[str, set[str]] = {}
        for tool, argument in declared:
            self._arguments.setdefault(tool, set()).add(argument)
        self._secrets: set[str] = set()

    def recall(self, parts: Mapping[str, bytes]) -> None:
        """Learn from the secret parts among those that a task has stored."""
        names = set[str]().union(*self._arguments.values())
        for content in {part[1:] for part in parts.values() if packing.is_secret(part)}:
            if not content.startswith((b"{", b"[")):  # Most of a container is no secret.
                secret = json.loads(content)
                inner = _given_in(secret, names) if isinstance(secret, str) else ()
                self._learn([secret, *inner])

    def read(self, value: bytes) -> None:
        if self._names_a_tool(value):
            list(self._given(_parse(value)))

    def hide(self, value: bytes, keep: packing.Keep, parts: Mapping[str, bytes]) -> bytes:
        """Hide the secrets in the value. `parts` has any that were cut out of it before."""
        if not (self._secrets or self._names_a_tool(value)):
            return value
        root = _parse(value)
        found = [*self._given(root), *self._echoes(root)]  # `_given` learns what to look for.

        def reference(text: bytes) -> bytes:
            return packing.secret(packing.unpack(text, parts, secrets=True), keep)

        return packing.replace_spans(value, {_span(node) for node in found}, reference)

    def _names_a_tool(self, value: bytes) -> bool:
        return any(tool.encode() in value for tool in self._arguments)

    def _given(self, root: _Node) -> Iterator[_Node]:
        """The values that calls give to secret arguments, and the texts that hold such values."""
        for node in root.walk():
            for tool, names in self._arguments.items():
                if isinstance(node.scalar, str) and tool in node.scalar:
                    yield from self._in_text(node, names)
                if node.name == tool:
                    yield from self._in_call(node, names)
                elif node.scalar == tool and node.parent and _may_name_a_call(node, node.parent):
                    yield from self._in_call(node.parent, names)

    def _in_call(self, call: _Node, names: set[str]) -> Iterator[_Node]:
        # Under "properties" a name begins a JSON Schema, which describes the tool.
        members = [
            node
            for node in call.walk()
            if node.name in names and node.parent and node.parent.name != "properties"
        ]
        # The call's own "name" or "id" is not the argument of that name, if there is a deeper one.
        for node in [each for each in members if each.parent is not call] or members:
            self._learn([each.scalar for each in node.walk() if each.name not in ("$", "class")])
            yield node
        for node in call.walk():
            yield from self._in_text(node, names)

    def _in_text(self, node: _Node, names: set[str]) -> Iterator[_Node]:
        if isinstance(node.scalar, str) and (given := list(_given_in(node.scalar, names))):
            self._learn(given)
            yield node

    def _learn(self, secret: object) -> None:
        if isinstance(secret, dict):
            self._learn(list(secret.values()))
        elif isinstance(secret, list):
            for inner in secret:
                self._learn(inner)
        elif isinstance(secret, str | int | float) and not isinstance(secret, bool):
            text = str(secret)
            is_long_token = len(text) > 2 * _END and not re.search(r"[\s{]", text)
            ends = (text[:_END], text[-_END:]) if is_long_token else ()
            self._secrets.update(each for each in (text, *ends) if len(each) >= _SHORTEST)

    def _echoes(self, root: _Node) -> Iterator[_Node]:
        forms = {form for secret in self._secrets for form in _quoted(secret)}
        long = [form for form in forms if len(form) >= packing.SHORTEST_ECHO]
        short = [rf"(?<!\w){re.escape(f)}(?!\w)" for f in forms if len(f) < packing.SHORTEST_ECHO]
        as_a_word = re.compile("|".join(short) or "(?!)")
        for node in root.walk():
            text = "" if node.scalar is None else str(node.scalar)
            is_word = isinstance(node.scalar, str) and as_a_word.search(text)
            if is_word or any(form in text for form in long):
                yield node
            if node.parent and node.name and any(form in node.name for form in long):
                yield node.parent


def _may_name_a_call(node: _Node, parent: _Node) -> bool:
    """True for a member of an object, and for the first of a pair such as ["reset", {...}]."""
    return node.name is not None or parent.inner[0] is node


def _quoted(secret: str) -> set[str]:
    """The secret itself, and its escaped forms inside a JSON or a Python string."""
    written = json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)
    return {secret, *(each[1:-1] for each in written)}


def _given_in(text: str, names: Collection[str]) -> Iterator[Any]:
    """The values in `"name": value` and `name=value`. The text may be cut short, or not be JSON."""
    for name in (name for name in names if name in text):
        for match in re.finditer(rf"(?<!\w){re.escape(name)}{_GIVES}", text):
            rest = text[match.end() :]
            with contextlib.suppress(ValueError, RecursionError):
                yield json.JSONDecoder().raw_decode(rest)[0]
                continue
            yield re.split(r"""\\*["']""", rest.lstrip("\\\"'"), maxsplit=1)[0]


def _span(node: _Node) -> tuple[int, int]:
    """The span to cut. A tagged value is cut whole, since it needs all its members to be read."""
    while True:
        parent = node.parent
        if parent and parent.is_tagged:
            node = parent
        elif parent and node.name is None and parent.parent and parent.parent.is_tagged:
            node = parent.parent
        else:
            return node.start, node.end


def _parse(value: bytes) -> _Node:
    holder = current = _Node(0)
    name = None
    for match in packing.ITEM.finditer(value):
        token = match[0]
        if token in (b"]", b"}"):
            current.end = match.end()
            current = current.parent or holder
        elif value.startswith(b":", match.end()):
            name = json.loads(token)
        else:
            parent = None if current is holder else current
            current.inner.append(node := _Node(match.start(), match.end(), parent, name))
            name = None
            if token in (b"[", b"{"):
                current = node
            elif packing.is_plain(token):
                node.scalar = json.loads(token)
    return holder.inner[0]
