"""Values to stored bytes, in time and memory that the size limit bounds."""

import dataclasses
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime, time
from itertools import islice
from json.encoder import encode_basestring as json_string
from typing import Any
from zoneinfo import ZoneInfo

from .._errors import UnreadableValue, UnstorableValue
from . import classes, models, scalars
from .decoding import decode
from .faults import Fault, raised
from .kinds import Kind, kind_of
from .limits import FLATTEN, MAX_BYTES, MAX_DEPTH, SHRINK, TOO_DEEP, TOO_LARGE, TOO_MANY
from .scalars import tagged
from .sizing import has_too_many_items

_MOMENTS = frozenset({datetime, time})
_SCALARS = frozenset({type(None), bool, *scalars.BY_TYPE}) - _MOMENTS
_SCALAR_BASES: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
}
_WORTH_REMEMBERING = 256


def encode(value: object) -> bytes:
    """Compact UTF-8 JSON that `decode` can read. Raises UnstorableValue and nothing else."""
    writer = _Writer()
    try:
        # A surrogate can only be in the name of a class or field, and is caught on reading back.
        data = writer.write(value, 0).encode(errors="surrogatepass")
        if len(data) > MAX_BYTES:
            raise Fault(TOO_LARGE, SHRINK)
        if has_too_many_items(data):
            raise Fault(TOO_MANY, SHRINK)
    except Fault as fault:
        raise fault.unstorable() from fault.__cause__
    if writer.needs_proof:
        try:
            decode(data)
        except UnreadableValue as error:
            raise UnstorableValue(
                "Cannot store the value, because it could not be read back. "
                f"Convert that part to plain data. ({error})"
            ) from error
    return data


class _UnknownType(Fault):
    """The one fault that pydantic may be able to mend."""


class _Writer:
    """One walk over one value. `depth` is always the number of containers around a part."""

    __slots__ = ("ancestors", "memo", "memo_room", "needs_proof", "room")

    def __init__(self) -> None:
        self.room = MAX_BYTES  # Never charged more than is written, so the last check is exact.
        self.ancestors: set[int] = set()
        # Shared parts are written once, so a structure that expands exponentially runs out of
        # room in a few steps. Holding each part keeps its id from being reused.
        self.memo: dict[tuple[int, int], tuple[object, str]] = {}
        self.memo_room = MAX_BYTES
        # Whether reading back depends on code that is not ours.
        self.needs_proof = False

    def write(self, value: Any, depth: int) -> str:
        cls = type(value)
        try:
            if cls is str or cls is bytes:
                if len(value) > self.room:
                    raise Fault(TOO_LARGE, SHRINK)
                text = scalars.write(value)
            elif cls in _SCALARS:
                text = scalars.write(value)
            elif cls in _MOMENTS:
                text = self.moment(value)
            elif cls is dict or cls is list or not (base := _scalar_base(cls)):
                text = self.container(value, depth)
            else:
                self.needs_proof = True
                return self.write(base(value), depth)
        except Fault:
            raise
        except Exception as error:
            raise raised("inspecting it", error, "Convert it to plain data first.") from error
        self.room -= len(text)
        if self.room < 0:
            raise Fault(TOO_LARGE, SHRINK)
        return text

    def moment(self, value: datetime | time) -> str:
        zone = value.tzinfo
        if zone is not None and zone is not UTC:
            self.needs_proof = True
        return scalars.write_moment(value, zone.key if isinstance(zone, ZoneInfo) else None)

    def container(self, value: Any, depth: int) -> str:
        identity, room, cls = id(value), self.room, type(value)
        if self.memo and (known := self.memo.get((identity, depth))):
            return known[1]
        if identity in self.ancestors:
            raise Fault("it contains itself", "Break the cycle, for example with an id.")
        if depth >= MAX_DEPTH:
            raise Fault(TOO_DEEP, FLATTEN)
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
            raise Fault(TOO_LARGE, SHRINK)
        texts: list[str] = []
        try:
            for item in items:
                texts.append(self.write(item, depth))
        except Fault as fault:
            fault.at_key(len(texts))
            raise
        return texts

    def mapping(self, mapping: dict[Any, object], depth: int) -> str:
        if 5 * len(mapping) > self.room:
            raise Fault(TOO_LARGE, SHRINK)
        is_object = True
        pairs = []
        for key, item in mapping.items():
            try:
                key_text = self.write(key, depth)
                pairs.append((key_text, self.write(item, depth)))
            except Fault as fault:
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
        if cls is set or cls is frozenset:
            return tagged(cls.__name__, f"[{','.join(sorted(self.items(value, depth)))}]")
        self.needs_proof = True
        match kind := kind_of(cls):
            case Kind.ENUM:
                name = "" if value.name is None else f',"name":{json_string(value.name)}'
                return tagged(kind, self.field(value.value, "value", depth), _class(cls) + name)
            case Kind.NAMEDTUPLE:
                return self.record(kind, cls, zip(cls._fields, value, strict=True), depth)
            case Kind.DATACLASS:
                fields = [(f.name, getattr(value, f.name)) for f in dataclasses.fields(cls)]
                return self.record(kind, cls, fields, depth)
            case Kind.MODEL:
                return self.model(value, depth)
        # A subclass chooses its own order, and might never stop. This many cannot fit.
        if issubclass(cls, dict):
            return self.mapping(dict(islice(value.items(), MAX_BYTES // 4)), depth)
        if issubclass(cls, list):
            return f"[{','.join(self.items(list(islice(value, MAX_BYTES // 2)), depth))}]"
        return self.unknown(value, depth)

    def unknown(self, value: object, depth: int) -> str:
        cls = type(value)
        raise _UnknownType(
            f"the type {cls.__module__}.{cls.__qualname__} has no stored form",
            "Convert it to plain data, a dataclass or a pydantic model.",
        )

    def field(self, value: object, name: str, depth: int) -> str:
        try:
            return self.write(value, depth)
        except Fault as fault:
            fault.at_field(name)
            raise

    def record(self, kind: Kind, cls: type, fields: Iterable[tuple[str, Any]], depth: int) -> str:
        attributes = _class(cls)
        texts = {}
        for name, item in fields:
            texts[name] = self.field(item, name, depth)
        return tagged(kind, _object(texts), attributes)

    def model(self, model: Any, depth: int) -> str:
        cls, extra = type(model), model.__pydantic_extra__ or {}
        attributes = _class(models.origin(cls))
        texts, as_json = {}, []
        for name in cls.model_fields:
            if name not in vars(model):
                raise Fault("the field has no value", "Give it one.").at_field(name)
            try:
                texts[name] = self.field(vars(model)[name], name, depth)
            except _UnknownType as fault:
                texts[name] = self.field(self.json_form(model, name, fault, depth), name, depth)
                as_json.append(name)
        if models.origin(cls) is not cls:
            attributes += f',"generic":{json_string(cls.__name__)}'
        if cls.__pydantic_root_model__:
            attributes += ',"root":true'
        attributes += _names("unset", {*texts, *extra} - model.model_fields_set)
        attributes += _names("json", as_json)
        if extra:
            attributes += f',"extra":{self.mapping(extra, depth)}'
        return tagged(Kind.MODEL, _object(texts), attributes)

    def json_form(self, model: Any, name: str, fault: Fault, depth: int) -> object:
        value = vars(model)[name]
        _Surveyor().field(value, name, depth)
        if (form := models.to_json(type(model), name, value)) is not None:
            return form
        refusal = Fault(
            f"{fault.cause}, and pydantic's JSON for it does not read back as an equal value",
            "Give the field a type that does, or keep it out of the model.",
        )
        refusal.steps = fault.steps
        raise refusal


class _Surveyor(_Writer):
    """Holds a field to the limits, passing over unknown types, before pydantic is given it."""

    def unknown(self, value: object, depth: int) -> str:
        if isinstance(value, Iterator):
            raise Fault("reading an iterator would use it up", "Make it a list.")
        return ",".join(self.items(value, depth)) if isinstance(value, deque) else "0"


def _scalar_base(cls: type) -> Callable[[Any], object] | None:
    """For a mere subclass of str, int or float, what turns its instances into that type."""
    for base, convert in _SCALAR_BASES.items():
        if issubclass(cls, base):
            return None if kind_of(cls) else convert
    return None


def _class(cls: type) -> str:
    return f',"class":{json_string(classes.name_of(cls))}'


def _names(attribute: str, names: Collection[str]) -> str:
    return f',"{attribute}":[{",".join(map(json_string, sorted(names)))}]' if names else ""


def _object(texts: dict[str, str]) -> str:
    return "{" + ",".join(f"{json_string(name)}:{text}" for name, text in texts.items()) + "}"
