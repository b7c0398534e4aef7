"""Stores one value as several parts, so that some of it can be shared or withheld.

A stored value is JSON, which never holds a control character. So a part may stand in for a
stretch of its text with a reference between two of them, and unpacking is plain substitution:

    0x00 commitment ":" size 0x00    a piece, which many of a task's values may share
    0x01 commitment 0x01             a secret, which only a worker ever fills in

A secret's own part begins with 0x02, so that it is withheld however it is asked for.
"""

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


def secrets_in(arguments: bytes, names: Collection[str]) -> set[bytes]:
    """The stored text of each string or number in those arguments that is long enough to tell."""
    named = members(arguments) if names else {}
    texts = [arguments] if "$" in named else [named[name] for name in names if name in named]
    texts += [arguments[start:end] for start, end in _typed_secrets(arguments)]
    strings = (match for text in texts for match in _TOKEN.finditer(text))
    values = (m[0][1:-1] for m in strings if not m.string.startswith(b":", m.end()))
    numbers = (n for text in texts for n in re.findall(rb"[0-9]+", _TOKEN.sub(b" ", text)))
    return {value for value in (*values, *numbers) if len(value) >= SHORTEST_ECHO}


def hide_echoes(value: bytes, secrets: Collection[bytes], keep: Callable[[bytes], str]) -> bytes:
    """Cut out each string that repeats a secret, or all of a value that repeats one elsewhere."""

    def echoes(text: bytes) -> bool:
        return any(each in text for each in secrets)

    def cut(text: bytes) -> bytes:
        return secret(text, keep) if echoes(text) else text

    if not echoes(value):
        return value
    in_a_name = (echoes(m[0]) and value.startswith(b":", m.end()) for m in _TOKEN.finditer(value))
    if b'"$"' in value or any(in_a_name) or echoes(_TOKEN.sub(b" ", value)):
        return cut(value)
    return _TOKEN.sub(lambda match: cut(match[0]), value)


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
