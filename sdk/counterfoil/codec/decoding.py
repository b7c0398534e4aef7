"""Stored bytes to values. Instances are filled in directly, so no constructor runs twice."""

import dataclasses
from collections.abc import Collection, Iterable
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from counterfoil.codec import attributes, classes, library, models, sets, subclasses, tree
from counterfoil.codec.faults import Fault, malformed, raised
from counterfoil.codec.kinds import Kind
from counterfoil.codec.tree import Items, Member, Moment, Node, Pairs, Record, Secret, Wrapped

_RESTORE = "Restore the earlier definition."


def decode(data: bytes) -> Any:
    """The value that `encode` was given. Raises UnreadableValue and nothing else."""
    return tree.read(data, _build)


def _build(node: Node) -> Any:
    try:
        match node:
            case str() | int():
                return node
            case Pairs():
                return _dict(node)
            case Items():
                return _collection(node)
            case Moment():
                return _moment(node)
            case Member():
                return _member(node)
            case Record():
                return _record(node)
            case Wrapped("object", cls, value, state):
                return library.build(cls, _build(value), _named(state))
            case Wrapped(_, cls, value, state, factory):
                return subclasses.build(cls, _build(value), _named(state), factory)
            case Secret(cls, [value]):
                return library.build_secret(cls, _build(value))
            case Secret():
                raise Fault("it holds a secret that was withheld", "Only a task's code gets one.")
        return node
    except Fault:
        raise
    except Exception as error:
        raise raised("rebuilding it", error, "Check its class against the stored data.") from error


def _collection(node: Items) -> Any:
    items: list[Any] = []
    try:
        for item in node.items:
            items.append(_build(item))
    except Fault as fault:
        fault.at_key(len(items))
        raise
    if node.tag in ("list", "tuple"):
        return items if node.tag == "list" else tuple(items)
    if len(collection := sets.build(node.tag, items)) < len(items):
        raise malformed(f"two members of the {node.tag} are equal")
    return collection


def _dict(node: Pairs) -> dict[Any, Any]:
    built = {}
    for key_node, item in node.pairs:
        key = _build(key_node)
        try:
            built[key] = _build(item)
        except Fault as fault:
            fault.at_key(key)
            raise
    if len(built) < len(node.pairs):
        raise malformed("two keys of the dict are equal")
    return built


def _moment(node: Moment) -> datetime | time:
    if node.zone is None:
        return node.value
    try:
        zoned = node.value.replace(tzinfo=ZoneInfo(node.zone))
    except (KeyError, ValueError, OSError):
        raise Fault(
            f"this machine does not know the time zone {node.zone}", "Install or update tzdata."
        ) from None
    # If the zone's rules have changed since, only the recorded offset names the same instant.
    return zoned if zoned.utcoffset() == node.value.utcoffset() else node.value


def _member(node: Member) -> Any:
    cls, value = classes.find(node.cls, Kind.ENUM), _build(node.value)
    if (member := cls.__members__.get(node.name)) is not None:
        if member.value == value:
            return member
        raise Fault(f"the member {node.name} of {node.cls} has another value now", _RESTORE)
    try:
        if (member := cls(value)).name == node.name:  # a combination of flags
            return member
    except ValueError:
        pass
    raise Fault(f"{node.cls} has no member {node.name}", _RESTORE)


def _named(nodes: dict[str, Node]) -> dict[str, Any]:
    built = {}
    for name, item in nodes.items():
        try:
            built[name] = _build(item)
        except Fault as fault:
            fault.at_field(name)
            raise
    return built


def _record(node: Record) -> Any:
    cls, stored = classes.find(node.cls, node.kind), _named(node.fields)
    if node.kind is Kind.MODEL:
        instance = _model(cls, node, stored)
    elif node.kind is Kind.DATACLASS:
        instance = _dataclass(cls, node, stored)
    else:
        _check_fields(node, cls._fields, optional=cls._field_defaults)
        instance = tuple.__new__(cls, map((cls._field_defaults | stored).get, cls._fields))
    if node.state:
        attributes.restore(instance, _named(node.state))
    if node.state is not None and node.kind is Kind.MODEL:
        models.default_new_private_attributes(instance)
    return instance


def _dataclass(cls: Any, node: Record, stored: dict[str, Any]) -> Any:
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for name, field in fields.items():
        if name not in stored and (default := _default(cls, field)) is not dataclasses.MISSING:
            stored[name] = default
    _check_fields(node, fields, optional=stored)
    instance = object.__new__(cls)
    for name in fields:
        object.__setattr__(instance, name, stored[name])
    return instance


def _default(cls: Any, field: dataclasses.Field[Any]) -> object:
    if info := getattr(cls, "__pydantic_fields__", {}).get(field.name):
        if info.is_required():
            return dataclasses.MISSING
        return info.get_default(call_default_factory=True)
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return field.default


def _model(cls: Any, node: Record, stored: dict[str, Any]) -> Any:
    if node.generic:
        cls = models.parametrised(cls, node.generic)
    declared = cls.model_fields
    _check_fields(node, declared, {name for name in declared if not declared[name].is_required()})
    fields: dict[str, Any] = {}
    for name, field in declared.items():
        if name in node.as_json:
            fields[name] = models.from_json(cls, name, stored[name])
        elif name in stored:
            fields[name] = stored[name]
        else:
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    extra = _dict(node.extra)
    given = {*stored, *extra} - node.unset
    return models.construct(cls, fields, extra, given, private_stored=node.state is not None)


def _check_fields(node: Record, declared: Collection[str], optional: Iterable[str]) -> None:
    if removed := node.fields.keys() - declared:
        raise Fault(f"{node.cls} no longer has the field {min(removed)}", "Put the field back.")
    if added := set(declared).difference(node.fields, optional):
        raise Fault(
            f"{node.cls} has a field {min(added)} that was not stored", "Give the field a default."
        )
