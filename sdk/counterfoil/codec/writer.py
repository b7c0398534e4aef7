"""Writes a value's stored form, in time and memory that the size limit bounds."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, time
from itertools import islice
from json.encoder import encode_basestring as json_string
from typing import Any
from zoneinfo import ZoneInfo

from counterfoil.codec import attributes, classes, library, limits, models, scalars, subclasses
from counterfoil.codec.faults import CodecFault, raised
from counterfoil.codec.kinds import Kind, kind_of
from counterfoil.codec.limits import MAX_BYTES, SHRINK, TOO_LARGE
from counterfoil.codec.scalars import tagged

_TIMESTAMPS = frozenset({datetime, time})
_SCALARS = frozenset({type(None), bool, *scalars.BY_TYPE}) - _TIMESTAMPS
_WORTH_REMEMBERING = 256
SET_TAGS: dict[type, str] = {set: "set", frozenset: "frozenset"}  # `sets` adds its own classes.


class _UnknownType(CodecFault):
    """A type has no stored form. In a model's field, pydantic's JSON may be used instead."""

    def final(self, why: str, fix: str) -> CodecFault:
        fault = CodecFault(f"{self.cause}, and {why}", fix)
        fault.steps = self.steps
        return fault


class StoredAs:
    """A base for a value that a guard hands out, and that is stored as another value."""

    def stored_as(self) -> object:
        raise NotImplementedError


class Writer:
    """One walk over one value. `depth` is always the number of containers around a part."""

    __slots__ = ("ancestors", "memo", "memo_room", "must_read_back", "room")

    def __init__(self) -> None:
        self.room = MAX_BYTES  # The bytes left. It errs high, so `to_bytes` makes the exact check.
        self.ancestors: set[int] = set()
        # Shared parts are written once, so a structure that expands exponentially runs out of
        # room in a few steps. Holding each part keeps its id from being reused.
        self.memo: dict[tuple[int, int], tuple[object, str]] = {}
        self.memo_room = MAX_BYTES
        self.must_read_back = False  # True if decoding depends on code that is not ours.

    def to_bytes(self, value: object) -> bytes:
        try:
            # A surrogate can only be in a class's or a field's name, and is caught on reading back.
            data = self.write(value, 0).encode(errors="surrogatepass")
            if len(data) > MAX_BYTES:
                raise CodecFault(TOO_LARGE, SHRINK)
            if limits.has_too_many_items(data):
                raise CodecFault(limits.TOO_MANY, SHRINK)
        except CodecFault as fault:
            raise fault.unstorable() from fault.__cause__
        return data

    def write(self, value: Any, depth: int) -> str:
        cls = type(value)
        try:
            if cls is str or cls is bytes:
                if len(value) > self.room:
                    raise CodecFault(TOO_LARGE, SHRINK)
                text = scalars.write(value)
            elif cls in _SCALARS:
                text = scalars.write(value)
            elif cls in _TIMESTAMPS:
                text = self.timestamp(value)
            else:
                text = self.container(value, depth)
        except CodecFault:
            raise
        except Exception as error:
            raise raised("inspecting it", error, "Convert it to plain data first.") from error
        self.room -= len(text)
        if self.room < 0:
            raise CodecFault(TOO_LARGE, SHRINK)
        return text

    def timestamp(self, value: datetime | time) -> str:
        zone = value.tzinfo
        if zone is not None and zone is not UTC:
            self.must_read_back = True
        return scalars.write_timestamp(value, zone.key if isinstance(zone, ZoneInfo) else None)

    def container(self, value: Any, depth: int) -> str:
        identity, room, cls = id(value), self.room, type(value)
        if self.memo and (known := self.memo.get((identity, depth))):
            return known[1]
        if identity in self.ancestors:
            raise CodecFault("it contains itself", "Break the cycle, for example with an id.")
        if depth >= limits.MAX_DEPTH:
            raise CodecFault(limits.TOO_DEEP, limits.FLATTEN)
        self.ancestors.add(identity)
        try:
            if cls is dict:
                text = self.mapping(value, depth + 1)
            elif cls is list:
                text = f"[{','.join(self.items(value, depth + 1))}]"
            else:
                text = self.other(value, depth + 1)
        finally:
            self.ancestors.remove(identity)
            self.room = room  # The caller charges for the whole.
        if _WORTH_REMEMBERING <= len(text) <= self.memo_room:
            self.memo[identity, depth] = value, text
            self.memo_room -= len(text)
        return text

    def items(self, items: Collection[object], depth: int) -> list[str]:
        self.room -= len(items)
        if len(items) > self.room:
            raise CodecFault(TOO_LARGE, SHRINK)
        texts: list[str] = []
        try:
            for item in items:
                texts.append(self.write(item, depth))
        except CodecFault as fault:
            fault.at_key(len(texts))
            raise
        return texts

    def mapping(self, mapping: dict[Any, object], depth: int) -> str:
        if 5 * len(mapping) > self.room:
            raise CodecFault(TOO_LARGE, SHRINK)
        is_object = True
        pairs = []
        for key, item in mapping.items():
            try:
                key_text = self.write(key if type(key) is str else _as_key(key), depth)
                pairs.append((key_text, self.write(item, depth)))
            except CodecFault as fault:
                fault.at_key(key)
                raise
            if key_text[0] != '"' or key_text == '"$"':
                is_object = False
        if is_object:
            return f"{{{','.join(map(':'.join, pairs))}}}"
        return tagged("dict", f"[[{'],['.join(map(','.join, pairs))}]]")

    def other(self, value: Any, depth: int) -> str:
        cls = type(value)
        if cls is tuple:
            return tagged("tuple", f"[{','.join(self.items(value, depth))}]")
        if tag := SET_TAGS.get(cls):
            return tagged(tag, f"[{','.join(sorted(self.items(value, depth)))}]")
        if isinstance(value, StoredAs):
            return self.write(value.stored_as(), depth - 1)
        self.must_read_back = True
        match kind := kind_of(cls):
            case Kind.ENUM:
                name = "" if value.name is None else f',"name":{json_string(value.name)}'
                return tagged(kind, self.field(value.value, "value", depth), _class(cls) + name)
            case Kind.NAMEDTUPLE:
                return self.struct(kind, value, zip(cls._fields, value, strict=True), depth)
            case Kind.DATACLASS:
                fields = [(f.name, getattr(value, f.name)) for f in dataclasses.fields(cls)]
                return self.struct(kind, value, fields, depth)
            case Kind.MODEL:
                return self.model(value, depth)
        if subclasses.base_of(cls):
            return self.subclass(value, depth)
        return self.from_library(value, depth)

    def from_library(self, value: Any, depth: int) -> str:
        if parts := library.take_apart(value):
            name, inner, state = parts
            details = f',"class":{json_string(name)}{self.state(state, depth)}'
            return tagged("object", self.write(inner, depth), details)
        if library.is_secret(value):
            held = self.write(value.get_secret_value(), depth)
            return tagged("secret", f"[{held}]", _class(type(value)))
        return self.unknown(value, depth)

    def subclass(self, value: Any, depth: int) -> str:
        cls, state, factory = type(value), attributes.read(value), subclasses.factory_of(value)
        if state or factory or subclasses.can_be_rebuilt(cls):
            details = _class(cls) + self.state(state, depth)
            details += f',"factory":"{factory}"' if factory else ""
            return tagged("subclass", self.write(subclasses.contents(value), depth), details)
        # It has no state to lose, so it is stored as its base. Its own iterator might never
        # stop, so take only so many items that the size limit is certain to be passed.
        if issubclass(cls, dict):
            return self.mapping(dict(islice(value.items(), MAX_BYTES // 4)), depth)
        if issubclass(cls, list):
            return f"[{','.join(self.items(list(islice(value, MAX_BYTES // 2)), depth))}]"
        return self.write(subclasses.contents(value), depth)

    def state(self, state: dict[str, Any], depth: int, *, even_if_empty: bool = False) -> str:
        """The stored form of the attributes that an instance has besides its fields or items."""
        try:
            texts = {name: self.field(state[name], name, depth) for name in sorted(state)}
        except _UnknownType as fault:
            raise fault.final(
                "a copy without this attribute would not be the same",
                "Make it a functools.cached_property, or convert its owner to plain data.",
            ) from None
        return f',"state":{_object(texts)}' if texts or even_if_empty else ""

    def unknown(self, value: object, depth: int) -> str:
        cls = type(value)
        raise _UnknownType(
            f"the type {cls.__module__}.{cls.__qualname__} has no stored form",
            "Convert it to plain data, a dataclass or a pydantic model.",
        )

    def field(self, value: object, name: str, depth: int) -> str:
        try:
            return self.write(value, depth)
        except CodecFault as fault:
            fault.at_field(name)
            raise

    def struct(self, kind: Kind, value: Any, fields: Iterable[tuple[str, Any]], depth: int) -> str:
        details = _class(type(value))
        texts = {}
        for name, item in fields:
            texts[name] = self.field(item, name, depth)
        details += self.state(attributes.read(value, besides=texts), depth)
        return tagged(kind, _object(texts), details)

    def model(self, model: Any, depth: int) -> str:
        cls, extra = type(model), model.__pydantic_extra__ or {}
        details = _class(models.origin(cls))
        texts, as_json = {}, []
        for name in cls.model_fields:
            if name not in vars(model):
                raise CodecFault("the field has no value", "Give it one.").at_field(name)
            try:
                texts[name] = self.field(vars(model)[name], name, depth)
            except _UnknownType as fault:
                texts[name] = self.field(self.json_form(model, name, fault, depth), name, depth)
                as_json.append(name)
        if models.origin(cls) is not cls:
            details += f',"generic":{json_string(cls.__name__)}'
        if cls.__pydantic_root_model__:
            details += ',"root":true'
        details += _names("unset", {*texts, *extra} - model.model_fields_set)
        details += _names("json", as_json)
        if extra:
            details += f',"extra":{self.mapping(extra, depth)}'
        state = attributes.read(model, besides=texts)
        details += self.state(state, depth, even_if_empty=bool(cls.__private_attributes__))
        return tagged(Kind.MODEL, _object(texts), details)

    def json_form(self, model: Any, name: str, fault: _UnknownType, depth: int) -> object:
        value = vars(model)[name]
        _LimitChecker().field(value, name, depth)
        if (form := models.to_json(type(model), name, value)) is not None:
            return form
        raise fault.final(
            "pydantic's JSON for it does not read back as an equal value",
            "Give the field a type that does, or keep it out of the model.",
        )


class FieldWriter(Writer):
    def state(self, state: dict[str, Any], depth: int, *, even_if_empty: bool = False) -> str:
        return ""

    def from_library(self, value: Any, depth: int) -> str:
        return self.unknown(value, depth)


class _LimitChecker(Writer):
    """Checks a field against the limits, ignoring unknown types, before pydantic is given it."""

    def unknown(self, value: object, depth: int) -> str:
        if isinstance(value, Iterator):
            raise CodecFault("reading an iterator would use it up", "Make it a list.")
        return "0"


def _as_key(key: object) -> object:
    """Store a key of a plain subclass of str as text, so that its dict stays a JSON object."""
    if isinstance(key, str) and not kind_of(type(key)) and not attributes.read(key):
        return str.__str__(key)
    return key


def _class(cls: type) -> str:
    return f',"class":{json_string(classes.name_of(cls))}'


def _names(attribute: str, names: Collection[str]) -> str:
    return f',"{attribute}":[{",".join(map(json_string, sorted(names)))}]' if names else ""


def _object(texts: dict[str, str]) -> str:
    return "{" + ",".join(f"{json_string(name)}:{text}" for name, text in texts.items()) + "}"
