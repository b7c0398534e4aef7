"""Splits one stored value into several parts, so that some of it can be shared or withheld.

A conversation is sent to a model again and again, a little longer each time, so storing each prompt
whole would take quadratic space. `pack` moves every large string and container into a part of its
own, called a *piece*. Equal pieces of a task are stored once (see `ledger.store.pieces`). Likewise
the `hide` functions move each secret into its own part, which pages and exports never read.

A stored value is JSON, which never holds a raw control character. Control characters can therefore
mark a reference to another part, and `unpack` is plain substitution:

    0x00 commitment ":" size 0x00    a piece, which may hold further references
    0x01 commitment 0x01             a secret, which only a worker fills in

A secret's own part begins with 0x02, so that it is withheld even if it is asked for directly. The
functions here work on bytes, without parsing them, since unpacking must give back the exact bytes.
"""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import accumulate

PIECE, SECRET = "piece:", "secret:"
"""The prefixes of the names of such parts, in the facts of the event that added them.

The names are sealed with the facts, so an export can leave out a secret and nothing else.
"""
INNER = (PIECE, SECRET)
WITHHELD = b'"[secret]"'

SHORTEST_ECHO = 8
SMALLEST_PIECE = 200
GROUP = 8
"""Items of a list are grouped from its start, so that appending changes only the last groups."""

Keep = Callable[[bytes], str]
"""Stores some bytes as a part, and returns the part's commitment."""

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_TOKEN = re.compile(_STRING + rb"|[\[\]{},]")
"""Only what gives the structure: a string, a bracket or a comma."""
ITEM = re.compile(_STRING + rb'|[\[\]{}]|\x00[^\x00]*\x00|[^\[\]{},:"\s]+')
"""A string, a bracket, a reference, a number or a literal such as `null`."""
_NESTING = {b"[": 1, b"{": 1, b"]": -1, b"}": -1}
_TYPED_SECRET = re.compile(rb'\{"\$":"secret","class":"[^"]*","v":(?=\[)')
_REFERENCE = re.compile(rb"\x00([0-9a-f]{64}):([0-9]+)\x00|\x01([0-9a-f]{64})\x01")


def pack(value: bytes, keep: Keep) -> bytes:
    """Replace every large string and container with a reference to a piece."""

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


def secret(text: bytes, keep: Keep) -> bytes:
    """Store the text as a secret part, and return a reference to it."""
    return b"\1%s\1" % keep(b"\2" + text).encode()


def hide(arguments: bytes, names: Collection[str], keep: Keep) -> bytes:
    """Replace the named arguments with references to secret parts."""
    named = members(arguments)
    if "$" in named:  # The arguments are stored as a list of pairs, so cut out all of them.
        return secret(arguments, keep)
    return joined(
        {name: secret(text, keep) if name in names else text for name, text in named.items()}
    )


def hide_typed(value: bytes, keep: Keep) -> bytes:
    """Replace the content of each pydantic secret, such as a `SecretStr`, with a reference."""
    if not _TYPED_SECRET.search(value):
        return value
    return replace_spans(value, _typed_secrets(value), lambda text: secret(text, keep))


def replace_spans(
    value: bytes, spans: Iterable[tuple[int, int]], change: Callable[[bytes], bytes]
) -> bytes:
    """Replace each (start, stop) span with what `change` makes of it. An outer span wins."""
    kept, end = [], 0
    for start, stop in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= end:
            kept += [value[end:start], change(value[start:stop])]
            end = stop
    return b"".join([*kept, value[end:]])


def _typed_secrets(value: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of the array that holds each pydantic secret's content."""
    end = 0
    while secret := _TYPED_SECRET.search(value, end):
        depth = 0
        for token in _TOKEN.finditer(value, secret.end()):
            depth += _NESTING.get(token[0], 0)
            if not depth:
                break
        end = token.end()
        yield secret.end(), end


def typed_secrets(value: bytes) -> list[bytes]:
    """What each pydantic secret in the value holds."""
    return [value[start:end] for start, end in _typed_secrets(value)]


def scalars(value: bytes) -> Iterator[str]:
    """The text of each string and number in the value, except member names and type tags."""
    name = b""
    for match in ITEM.finditer(value):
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
    value: bytes, in_value: Callable[[str], bool], in_name: Callable[[str], bool], keep: Keep
) -> bytes:
    """Hide each string or number that contains a known secret, and as little else as possible."""
    cuts: list[tuple[int, int]] = []
    open_at: list[int] = []
    cut_whole: set[int] = set()
    for match in ITEM.finditer(value):
        token = match[0]
        if token in (b"{", b"["):
            open_at.append(match.start())
        elif token in (b"}", b"]"):
            start = open_at.pop() if open_at else -1
            if start in cut_whole and is_plain(value[start : match.end()]):
                cuts.append((start, match.end()))
        elif token.startswith(b'"') or token[:1] in b"-0123456789":
            is_tagged = bool(open_at) and value.startswith(b'{"$":', open_at[-1])
            if is_tagged and not value.endswith(b'"v":', 0, match.start()):
                continue  # It describes the type.
            is_text, echoes = token.startswith(b'"'), in_name if _is_name(match) else in_value
            # A number of three digits or fewer is far more often an amount than a secret.
            if len(token) > 3 and echoes(json.loads(token) if is_text else token.decode()):
                if open_at and (is_tagged or _is_name(match)):
                    cut_whole.add(open_at[-1])  # A placeholder is no valid name or decimal.
                else:
                    cuts.append(match.span())
    return replace_spans(value, cuts, functools.cache(lambda text: secret(text, keep)))


def with_strings(value: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Apply `change` to each string in the value, except the names of members."""

    def changed(match: re.Match[bytes]) -> bytes:
        return change(match[0]) if match[0].startswith(b'"') and not _is_name(match) else match[0]

    return ITEM.sub(changed, value)


def _is_name(match: re.Match[bytes]) -> bool:
    return match.string.startswith(b":", match.end())


def references(content: bytes, *, secrets: bool) -> Iterator[str]:
    for piece, _, secret in _REFERENCE.findall(content) if _has_references(content) else ():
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

    return _REFERENCE.sub(fill, content) if _has_references(content) else content


def moved(content: bytes, parts: Mapping[str, bytes], keep: Keep) -> bytes:
    """Prepare a part for another task: fill in its pieces, and store each of its secrets again."""

    def fill(match: re.Match[bytes]) -> bytes:
        return moved(parts[(match[1] or match[3]).decode()], parts, keep)

    return secret(content[1:], keep) if is_secret(content) else _REFERENCE.sub(fill, content)


def is_secret(content: bytes) -> bool:
    return content.startswith(b"\2")


def is_plain(content: bytes) -> bool:
    return not (_has_references(content) or is_secret(content))


def size(content: bytes) -> int:
    """The length of the content once its pieces are filled in."""
    found = _REFERENCE.finditer(content) if _has_references(content) else ()
    return len(content) + sum(int(match[2]) - len(match[0]) for match in found if match[1])


def _has_references(content: bytes) -> bool:
    return b"\0" in content or b"\1" in content


def members(value: bytes) -> dict[str, bytes]:
    """The exact bytes of each member of an object. Unlike decoding, this needs no user classes."""
    found: dict[str, bytes] = {}
    depth, name, start = 0, None, 0
    for match in _TOKEN.finditer(value):
        token = match[0]
        if depth == 1 and name is None and token.startswith(b'"'):
            name, start = json.loads(token), match.end() + 1
        elif depth == 1 and name is not None and token in (b",", b"}"):
            found[name], name = value[start : match.start()], None
        depth += _NESTING.get(token, 0)
    return found


def depth(value: bytes) -> int:
    """How deeply the value's containers nest."""
    return max(accumulate(_NESTING.get(m[0], 0) for m in _TOKEN.finditer(value)), default=0)


def joined(members: Mapping[str, bytes]) -> bytes:
    named = ((json.dumps(name, ensure_ascii=False).encode(), v) for name, v in members.items())
    return b"{%s}" % b",".join(b"%s:%s" % pair for pair in named)


def listed(items: Collection[bytes]) -> bytes:
    return b"[%s]" % b",".join(items)
