"""Stored bytes to values. Instances are filled in directly, so no constructor runs twice."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from counterfoil.codec import attributes, classes, library, models, sets, subclasses, tree
from counterfoil.codec.faults import RESTORE, CodecFault, malformed, raised
from counterfoil.codec.kinds import Kind
from counterfoil.codec.tree import Node


def decode(data: bytes) -> Any:
    """The value that `encode` was given. Raises UnreadableValue and nothing else."""
    return tree.read(data, _build)


def _build(node: Node) -> Any:
    try:
        match node:
            case str() | int():
                return node
            case tree.Pairs():
                return _dict(node)
            case tree.Items():
                return _collection(node)
            case tree.Timestamp():
                return _timestamp(node)
            case tree.EnumMember():
                return _member(node)
            case tree.Struct():
                return _struct(node)
            case tree.Wrapped("object", cls, value, state):
                return library.build(cls, _build(value), _named(state))
            case tree.Wrapped(_, cls, value, state, factory):
                return subclasses.build(cls, _build(value), _named(state), factory)
            case tree.Secret(cls, [value]):
                return library.build_secret(cls, _build(value))
            case tree.Secret():
                raise CodecFault(
                    "it holds a secret that was withheld", "Only a task's code gets one."
                )
        return node
    except CodecFault:
        raise
    except Exception as error:
        raise raised("rebuilding it", error, "Check its class against the stored data.") from error


def _collection(node: tree.Items) -> Any:
    items: list[Any] = []
    try:
        for item in node.items:
            items.append(_build(item))
    except CodecFault as fault:
        fault.at_key(len(items))
        raise
    if node.tag in ("list", "tuple"):
        return items if node.tag == "list" else tuple(items)
    if len(collection := sets.build(node.tag, items)) < len(items):
        raise malformed(f"two members of the {node.tag} are equal")
    return collection


def _dict(node: tree.Pairs) -> dict[Any, Any]:
    built = {}
    for key_node, item in node.pairs:
        key = _build(key_node)
        try:
            built[key] = _build(item)
        except CodecFault as fault:
            fault.at_key(key)
            raise
    if len(built) < len(node.pairs):
        raise malformed("two keys of the dict are equal")
    return built


def _timestamp(node: tree.Timestamp) -> datetime | time:
    if node.zone is None:
        return node.value
    try:
        zoned = node.value.replace(tzinfo=ZoneInfo(node.zone))
    except (KeyError, ValueError, OSError):
        raise CodecFault(
            f"this machine does not know the time zone {node.zone}", "Install or update tzdata."
        ) from None
    # If the zone's rules have changed since, only the recorded offset names the same instant.
    return zoned if zoned.utcoffset() == node.value.utcoffset() else node.value


def _member(node: tree.EnumMember) -> Any:
    cls, value = classes.find(node.cls, Kind.ENUM), _build(node.value)
    if (member := cls.__members__.get(node.name)) is not None:
        if member.value == value:
            return member
        if value != _build(node.value):  # No definition could match it.
            raise CodecFault(
                f"the value of the member {node.name} of {node.cls} is not equal to its own copy",
                "Give the member a value that is, such as text or a number.",
            )
        raise CodecFault(f"the member {node.name} of {node.cls} has another value now", RESTORE)
    with contextlib.suppress(ValueError):
        if (member := cls(value)).name == node.name:  # A combination of flags.
            return member
    raise CodecFault(f"{node.cls} has no member {node.name}", RESTORE)


def _named(nodes: dict[str, Node]) -> dict[str, Any]:
    built = {}
    for name, item in nodes.items():
        try:
            built[name] = _build(item)
        except CodecFault as fault:
            fault.at_field(name)
            raise
    return built


def _struct(node: tree.Struct) -> Any:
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


def _dataclass(cls: Any, node: tree.Struct, stored: dict[str, Any]) -> Any:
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


def _model(cls: Any, node: tree.Struct, stored: dict[str, Any]) -> Any:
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


def _check_fields(node: tree.Struct, declared: Collection[str], optional: Iterable[str]) -> None:
    if removed := node.fields.keys() - declared:
        raise CodecFault(
            f"{node.cls} no longer has the field {min(removed)}", "Put the field back."
        )
    if added := set(declared).difference(node.fields, optional):
        raise CodecFault(
            f"{node.cls} has a field {min(added)} that was not stored", "Give the field a default."
        )
