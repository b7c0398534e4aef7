"""Stores one value as several parts, so that some of it can be shared or withheld.

A stored value is JSON, which never holds a control character. So a part may stand in for a
stretch of its text with a reference between two of them, and unpacking is plain substitution:

    0x00 commitment ":" size 0x00    a piece, which many of a task's values may share
    0x01 commitment 0x01             a secret, which only a worker ever fills in

A secret's own part begins with 0x02, so that it is withheld however it is asked for.
"""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import accumulate

PIECE, SECRET = "piece:", "secret:"
"""How the names of such parts begin, in the facts of the event that brought them.

The name is sealed with the facts, so an export can leave out a secret and nothing else.
"""
INNER = (PIECE, SECRET)
WITHHELD = b'"[secret]"'

SHORTEST_ECHO = 8
SMALLEST_PIECE = 200
GROUP = 8
"""Items of a list are grouped from its start, so that appending changes only the last groups."""

_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{},]')
_ITEM = re.compile(
    rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{}]|-?[0-9][0-9.eE+-]*|\x00[^\x00]*\x00|\x01[^\x01]*\x01'
)
"""A string, a bracket, a number or a reference."""
_TYPED_SECRET = re.compile(rb'\{"\$":"secret","class":"[^"]*","v":(?=\[)')
_REFERENCE = re.compile(rb"\x00([0-9a-f]{64}):([0-9]+)\x00|\x01([0-9a-f]{64})\x01")


def pack(value: bytes, keep: Callable[[bytes], str]) -> bytes:
    """Cut out every large string and container. `keep` takes each, and returns its commitment."""

    def piece(text: bytes) -> bytes:
        if len(text) < SMALLEST_PIECE:
            return text
        return b"\0%s:%d\0" % (keep(text).encode(), size(text))

    outer: list[tuple[list[bytes], bytes]] = []
    items: list[bytes] = []
    item, end = b"", 0
    for match in _TOKEN.finditer(value):
        item, token, end = item + value[end : match.start()], match[0], match.end()
        if token in b"[{":
            outer.append((items, item))
            items, item = [], b""
        elif token == b",":
            items.append(item)
            item = b""
        elif token in b"]}":
            inner = [*items, item]
            while len(inner) > GROUP:
                groups = (inner[i : i + GROUP] for i in range(0, len(inner), GROUP))
                inner = [piece(b",".join(group)) for group in groups]
            items, item = outer.pop()
            item += piece((b"[" if token == b"]" else b"{") + b",".join(inner) + token)
        else:
            item += piece(token)
    return item + value[end:]


def secret(text: bytes, keep: Callable[[bytes], str]) -> bytes:
    """The reference that stands in for this text, which becomes a secret part."""
    return b"\1%s\1" % keep(b"\2" + text).encode()


def hide(arguments: bytes, names: Collection[str], keep: Callable[[bytes], str]) -> bytes:
    """Cut out the named arguments. `keep` takes each, and returns its commitment."""
    named = members(arguments)
    if "$" in named:  # They are stored as pairs, which have no names to go by.
        return secret(arguments, keep)
    return joined(
        {name: secret(text, keep) if name in names else text for name, text in named.items()}
    )


def hide_typed(value: bytes, keep: Callable[[bytes], str]) -> bytes:
    """Cut out what each pydantic secret holds, wherever it is in the value."""
    kept, last = [], 0
    for start, end in _typed_secrets(value):
        kept += [value[last:start], b"\1%s\1" % keep(b"\2" + value[start:end]).encode()]
        last = end
    return b"".join([*kept, value[last:]]) if kept else value


def _typed_secrets(value: bytes) -> Iterator[tuple[int, int]]:
    """Where the array that holds each one's value starts and ends."""
    end = 0
    while secret := _TYPED_SECRET.search(value, end):
        depth = 0
        for token in _TOKEN.finditer(value, secret.end()):
            depth += (token[0] in (b"[", b"{")) - (token[0] in (b"]", b"}"))
            if not depth:
                break
        end = token.end()
        yield secret.end(), end


def typed_secrets(value: bytes) -> list[bytes]:
    """What each pydantic secret in the value holds."""
    return [value[start:end] for start, end in _typed_secrets(value)]


def scalars(value: bytes) -> Iterator[str]:
    """The text of each string and number in it, but for names and what describes a type."""
    name = b""
    for match in _ITEM.finditer(value):
        token = match[0]
        if _is_name(match):
            name = token
            continue
        if token.startswith(b'"') and name not in (b'"$"', b'"class"'):
            yield json.loads(token)
        elif token[:1] in b"-0123456789":
            yield token.decode()
        name = b""


def hide_echoes(
    value: bytes,
    in_value: Callable[[str], bool],
    in_name: Callable[[str], bool],
    keep: Callable[[bytes], str],
) -> bytes:
    """Cut out each string or number that has a secret in it, with as little else as can be."""
    cuts: list[tuple[int, int]] = []
    open_at: list[int] = []
    doomed: set[int] = set()
    for match in _ITEM.finditer(value):
        token = match[0]
        if token in (b"{", b"["):
            open_at.append(match.start())
        elif token in (b"}", b"]"):
            start = open_at.pop() if open_at else -1
            if start in doomed and is_plain(value[start : match.end()]):
                cuts.append((start, match.end()))
        elif token.startswith(b'"') or token[:1] in b"-0123456789":
            is_tagged = bool(open_at) and value.startswith(b'{"$":', open_at[-1])
            if is_tagged and not value.endswith(b'"v":', 0, match.start()):
                continue  # It describes the type.
            is_text, echoes = token.startswith(b'"'), in_name if _is_name(match) else in_value
            # Few digits are an amount or a count more often than they are a secret.
            if len(token) > 3 and echoes(json.loads(token) if is_text else token.decode()):
                if open_at and (is_tagged or _is_name(match)):
                    doomed.add(open_at[-1])  # No placeholder can stand for a name or a decimal.
                else:
                    cuts.append(match.span())
    kept, end = [], 0
    reference = functools.cache(lambda text: secret(text, keep))
    for start, stop in sorted(cuts, key=lambda cut: (cut[0], -cut[1])):
        if start >= end:
            kept += [value[end:start], reference(value[start:stop])]
            end = stop
    return b"".join([*kept, value[end:]])


def with_strings(value: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """The value with each of its strings changed, but for the names of members."""

    def changed(match: re.Match[bytes]) -> bytes:
        return change(match[0]) if match[0].startswith(b'"') and not _is_name(match) else match[0]

    return _ITEM.sub(changed, value)


def _is_name(match: re.Match[bytes]) -> bool:
    return match.string.startswith(b":", match.end())


def references(content: bytes, *, secrets: bool) -> Iterator[str]:
    for piece, _, secret in _REFERENCE.findall(content) if _has_any(content) else ():
        if piece or secrets:
            yield (piece or secret).decode()


def unpack(content: bytes, parts: Mapping[str, bytes], *, secrets: bool) -> bytes:
    """Raises `KeyError` for a part that is needed and not given."""
    if is_secret(content):
        return content[1:] if secrets else WITHHELD

    def fill(match: re.Match[bytes]) -> bytes:
        if match[3] and not secrets:
            return WITHHELD
        return unpack(parts[(match[1] or match[3]).decode()], parts, secrets=secrets)

    return _REFERENCE.sub(fill, content) if _has_any(content) else content


def moved(content: bytes, parts: Mapping[str, bytes], keep: Callable[[bytes], str]) -> bytes:
    """For another task: with its pieces filled in, and each of its secrets kept anew."""

    def fill(match: re.Match[bytes]) -> bytes:
        return moved(parts[(match[1] or match[3]).decode()], parts, keep)

    return secret(content[1:], keep) if is_secret(content) else _REFERENCE.sub(fill, content)


def is_secret(content: bytes) -> bool:
    return content.startswith(b"\2")


def is_plain(content: bytes) -> bool:
    return not (_has_any(content) or is_secret(content))


def size(content: bytes) -> int:
    """How long it is with its pieces filled in."""
    found = _REFERENCE.finditer(content) if _has_any(content) else ()
    return len(content) + sum(int(match[2]) - len(match[0]) for match in found if match[1])


def _has_any(content: bytes) -> bool:
    return b"\0" in content or b"\1" in content


def members(value: bytes) -> dict[str, bytes]:
    """The exact text of each member of an object, for code that lacks the classes in it."""
    found: dict[str, bytes] = {}
    depth, name, start = 0, None, 0
    for match in _TOKEN.finditer(value):
        token = match[0]
        if depth == 1 and name is None and token.startswith(b'"'):
            name, start = json.loads(token), match.end() + 1
        elif depth == 1 and name is not None and token in (b",", b"}"):
            found[name], name = value[start : match.start()], None
        depth += (token in (b"[", b"{")) - (token in (b"]", b"}"))
    return found


def tokens(value: bytes) -> Iterator[re.Match[bytes]]:
    """Its strings, brackets and commas."""
    return _TOKEN.finditer(value)


def depth(value: bytes) -> int:
    """How deep its containers nest."""
    steps = ((m[0] in (b"[", b"{")) - (m[0] in (b"]", b"}")) for m in _TOKEN.finditer(value))
    return max(accumulate(steps), default=0)


def joined(members: Mapping[str, bytes]) -> bytes:
    names = (json.dumps(name, ensure_ascii=False).encode() for name in members)
    return b"{%s}" % b",".join(
        b"%s:%s" % pair for pair in zip(names, members.values(), strict=True)
    )


def listed(items: Collection[bytes]) -> bytes:
    return b"[%s]" % b",".join(items)
