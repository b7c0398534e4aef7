"""The one parser of stored bytes. It checks everything that can be checked without a class."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from counterfoil.codec import scalars
from counterfoil.codec.description import describe
from counterfoil.codec.faults import CodecFault, malformed, raised
from counterfoil.codec.kinds import Kind
from counterfoil.codec.limits import MAX_BYTES, MAX_DEPTH, TOO_DEEP, TOO_LARGE

T = TypeVar("T")


@dataclass(slots=True)
class Timestamp:
    """A datetime or a time, at its recorded offset."""

    value: datetime | time
    zone: str | None


@dataclass(slots=True)
class Items:
    """A list, tuple, set or frozenset, as `tag` says."""

    tag: str
    items: list["Node"]


@dataclass(slots=True)
class Pairs:
    """A dict."""

    pairs: list[tuple["Node", "Node"]]


@dataclass(slots=True)
class EnumMember:
    """A member of an enum. A flag with no bit set has no name."""

    cls: str
    name: str | None
    value: "Node"


@dataclass(slots=True)
class Struct:
    """A named tuple, dataclass or model. The fields from `extra` to `root` are a model's."""

    kind: Kind
    cls: str
    fields: dict[str, "Node"]
    extra: Pairs
    unset: frozenset[str]
    as_json: frozenset[str]
    generic: str | None
    root: bool
    state: dict[str, "Node"] | None
    """Its attributes that are not fields. None if they were not stored."""


@dataclass(slots=True)
class Wrapped:
    """A library's type or a subclass of a built-in one, as `tag` says, around a simpler value."""

    tag: str
    cls: str
    value: "Node"
    state: dict[str, "Node"]
    factory: str | None


@dataclass(slots=True)
class Secret:
    """A pydantic secret. `held` is its one value, or is empty if that was withheld from us."""

    cls: str
    held: list["Node"]


WITHHELD = "[secret]"
SECRET_TAG = b'{"$":"secret",'
"""How the stored form of every secret begins. Inside text, the quotes would be escaped."""

Leaf: TypeAlias = bool | int | float | str | bytes | Decimal | UUID | date | timedelta | None
Node: TypeAlias = Leaf | Timestamp | Items | Pairs | EnumMember | Struct | Wrapped | Secret

_ZONE = re.compile(r"[\w+-]+(/[\w+-]+){0,3}", re.ASCII)
# For each tag, the JSON type of every attribute that it may have.
_SHAPES: dict[str, dict[str, type]] = {
    **{tag: {"v": str} for tag in scalars.BY_TAG},
    **{tag: {"v": str, "zone": str, "fold": int} for tag in ("datetime", "time")},
    **{tag: {"v": list} for tag in ("tuple", "set", "frozenset", "dict")},
    Kind.ENUM: {"v": object, "class": str, "name": str},
    "object": {"v": object, "class": str, "state": dict},
    "subclass": {"v": object, "class": str, "state": dict, "factory": str},
    "secret": {"v": object, "class": str},
    Kind.NAMEDTUPLE: {"v": dict, "class": str, "state": dict},
    Kind.DATACLASS: {"v": dict, "class": str, "state": dict},
    Kind.MODEL: {
        "v": dict,
        "class": str,
        "extra": dict,
        "unset": list,
        "json": list,
        "generic": str,
        "root": bool,
        "state": dict,
    },
}


def read(data: bytes, convert: Callable[[Node], T]) -> T:
    """Parse the bytes and convert the tree. Any failure of either is an UnreadableValue."""
    try:
        return convert(_node(_json(data), 0))
    except CodecFault as fault:
        raise fault.unreadable() from fault.__cause__
    except RecursionError as error:
        raise raised("walking it", error, "").unreadable() from None


def walk(node: Node) -> Iterator[Node]:
    """The node, and every node inside it."""
    yield node
    inner: Iterable[Node] = ()
    match node:
        case Items(_, items) | Secret(_, items):
            inner = items
        case Pairs(pairs):
            inner = (part for pair in pairs for part in pair)
        case EnumMember(value=value):
            inner = [value]
        case Wrapped():
            inner = [node.value, *node.state.values()]
        case Struct():
            inner = [*node.fields.values(), node.extra, *(node.state or {}).values()]
    for part in inner:
        yield from walk(part)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise malformed("an object repeats a key")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _json(data: bytes) -> Any:
    if len(data) > MAX_BYTES:
        raise malformed(TOO_LARGE)
    try:
        return _DECODER.decode(str(data, "utf-8"))
    except ValueError as error:
        raise malformed(f"it is not UTF-8 JSON ({error})") from None
    except RecursionError:
        raise malformed(TOO_DEEP) from None


def _node(raw: Any, depth: int) -> Node:
    cls = type(raw)
    if cls is list:
        return Items("list", _children(enumerate(raw), depth, CodecFault.at_key))
    if cls is dict:
        if "$" in raw:
            return _tagged(raw, depth)
        return Pairs(list(zip(raw, _children(raw.items(), depth, CodecFault.at_key), strict=True)))
    if cls is float and not math.isfinite(raw):
        raise malformed("a number is not finite")
    leaf: Leaf = raw
    return leaf


def _children(
    entries: Iterable[tuple[Any, Any]], depth: int, locate: Callable[[CodecFault, Any], CodecFault]
) -> list[Node]:
    if depth >= MAX_DEPTH:
        raise malformed(TOO_DEEP)
    nodes = []
    for place, raw in entries:
        try:
            nodes.append(_node(raw, depth + 1))
        except CodecFault as fault:
            locate(fault, place)
            raise
    return nodes


def _tagged(raw: dict[str, Any], depth: int) -> Node:
    tag = _checked_tag(raw)
    if tag in scalars.BY_TAG:
        return _scalar(tag, raw)
    if tag == "dict":
        return _pairs(raw["v"], depth)
    if tag == Kind.ENUM:
        [value] = _children([("value", raw["v"])], depth, CodecFault.at_field)
        return EnumMember(raw["class"], raw.get("name"), value)
    if tag == "secret":
        return _secret(raw, depth)
    if tag in ("object", "subclass"):
        [value] = _children([("value", raw["v"])], depth, lambda fault, _: fault)
        state = _fields(raw.get("state", {}), depth)
        return Wrapped(tag, raw["class"], value, state, raw.get("factory"))
    if "class" in raw:
        return _struct(Kind(tag), raw, depth)
    return Items(tag, _children(enumerate(raw["v"]), depth, CodecFault.at_key))


def _checked_tag(raw: dict[str, Any]) -> str:
    tag = raw.pop("$")
    if not isinstance(tag, str) or tag not in _SHAPES:
        raise malformed(f"the tag {describe(tag, limit=60)} is unknown")
    shape = _SHAPES[tag]
    for name in ("v", "class"):
        if name in shape and name not in raw:
            raise malformed(f'the {tag} lacks "{name}"')
    for name, attribute in raw.items():
        if shape.get(name) not in (object, type(attribute)):
            raise malformed(f"the {tag} has an unexpected {describe(name, limit=60)}")
    return tag


def _scalar(tag: str, raw: dict[str, Any]) -> Node:
    scalar = scalars.BY_TAG[tag]
    try:
        value = scalar.parse(raw["v"])
        if scalar.format(value) != raw["v"]:
            raise ValueError("not the stored spelling")
        if isinstance(value, datetime | time):
            if "zone" in raw and not _ZONE.fullmatch(raw["zone"]):
                raise ValueError("not the key of a time zone")
            return Timestamp(value.replace(fold=raw.get("fold", 0)), raw.get("zone"))
    except (ValueError, ArithmeticError):
        raise malformed(f"the {tag} is misspelt") from None
    leaf: Leaf = value
    return leaf


def _pairs(raw: list[Any], depth: int) -> Pairs:
    if not all(type(pair) is list and len(pair) == 2 for pair in raw):
        raise malformed("the dict holds something other than pairs")
    keys = _children(enumerate(key for key, _ in raw), depth, CodecFault.at_key)
    _unique([(key, None) for key in keys if isinstance(key, str)])
    values = _children(zip(keys, (item for _, item in raw), strict=True), depth, CodecFault.at_key)
    return Pairs(list(zip(keys, values, strict=True)))


def _struct(kind: Kind, raw: dict[str, Any], depth: int) -> Struct:
    fields = _fields(raw["v"], depth)
    if raw.get("extra", {}).get("$", "dict") != "dict":
        raise malformed("the model's extra fields are not a dict")
    extra = _node(raw.get("extra", {}), depth)
    assert isinstance(extra, Pairs)
    if raw.get("root") and (list(fields) != ["root"] or extra.pairs):
        raise malformed("the root model holds something other than its root")
    unset, as_json = _names(raw.get("unset", [])), _names(raw.get("json", []))
    if not as_json <= fields.keys():
        raise malformed('the model\'s "json" names a field that it lacks')
    generic, root = raw.get("generic"), bool(raw.get("root"))
    state = _fields(raw["state"], depth) if "state" in raw else None
    return Struct(kind, raw["class"], fields, extra, unset, as_json, generic, root, state)


def _fields(raw: dict[str, Any], depth: int) -> dict[str, Node]:
    return dict(zip(raw, _children(raw.items(), depth, CodecFault.at_field), strict=True))


def _secret(raw: dict[str, Any], depth: int) -> Secret:
    if raw["v"] == WITHHELD:
        return Secret(raw["class"], [])
    if type(raw["v"]) is not list or len(raw["v"]) != 1:
        raise malformed("the secret holds something other than one value")
    return Secret(raw["class"], _children([("value", raw["v"][0])], depth, CodecFault.at_field))


def _names(raw: list[Any]) -> frozenset[str]:
    if not all(type(name) is str for name in raw):
        raise malformed("a field's name is not text")
    return frozenset(raw)
