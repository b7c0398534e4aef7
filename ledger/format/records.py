"""Immutable records, for headers, facts and state.

They are msgspec structs, since several are built for every event, and dataclasses and pydantic
models take several times as long. Types are checked when a record is read, not when it is made.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

import msgspec

__all__ = ["Malformed", "Record", "encode", "fields", "plain", "reader", "replace"]

T = TypeVar("T")

if TYPE_CHECKING:
    from dataclasses import replace  # Only this one has its keywords checked.
else:
    replace = msgspec.structs.replace

Malformed = (msgspec.DecodeError, UnicodeError, RecursionError)
encode = msgspec.json.Encoder().encode


class RecordMeta(msgspec.StructMeta):
    """Makes every field keyword-only. msgspec does not inherit that option."""

    def __new__(cls, name: str, bases: Any, body: Any, **options: Any) -> Any:
        return super().__new__(cls, name, bases, body, kw_only=True, **options)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Record(msgspec.Struct, metaclass=RecordMeta, frozen=True, gc=False):
    pass


def reader(kind: type[T]) -> Callable[[bytes | str], T]:
    """Reads JSON as that type, or raises one of `Malformed`."""
    return msgspec.json.Decoder(kind).decode


if not TYPE_CHECKING:
    reader = functools.cache(reader)


def fields(record: Record, *only: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in only or record.__struct_fields__}


def plain(record: Record) -> dict[str, Any]:
    """The record as the dicts, lists and scalars of its JSON."""
    written: dict[str, Any] = msgspec.json.decode(encode(record))
    return written
