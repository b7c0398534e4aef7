import json
import sys
from collections import deque
from enum import Enum
from ipaddress import IPv4Address
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

import pydantic
import pytest

from counterfoil._errors import UnreadableValue, UnstorableValue
from counterfoil.codec import decode, encode, plain
from tests.sdk.codec.samples import Customer, Line, Order, Page, Point, Site, Tags, nested


class Invoice(pydantic.BaseModel):
    cents: int
    log: list = []
    _euros: float = 0

    @pydantic.field_validator("cents")
    @classmethod
    def to_cents(cls, value):
        return value * 100

    def model_post_init(self, _):
        self._euros = self.cents / 100
        self.log.append("made")


class Host(pydantic.BaseModel):
    address: IPv4Address | None = None
    paths: deque[Path] | None = None
    password: pydantic.SecretStr | None = None
    anything: Any = None


@pydantic.dataclasses.dataclass
class Limit:
    amount: int = pydantic.Field(default=5, gt=0)


def stored(kind, name, payload, /, **attributes):
    name = name if ":" in name else f"tests.sdk.codec.samples:{name}"
    return json.dumps({"$": kind, "class": name, "v": payload, **attributes}).encode()


@pytest.mark.parametrize(
    "value",
    [
        Order([Line(1)]),
        Customer(fullName="Ada", name="an extra of the same name", **{"$": 1}),
        Page[Line](items=[Line(1)]),
        Page[pydantic.HttpUrl](items=["https://a.example"]),
        Tags(["a"]),
        pydantic.RootModel[int](1),
        Site(home="https://a.example"),
        Invoice(cents=2),
        Host(address="192.0.2.1", paths=["a/b"]),
        Limit(3),
    ],
    ids=lambda value: type(value).__name__,
)
def test_instances_come_back_without_being_constructed_again(value):
    restored = decode(encode(value))
    assert type(restored) is type(value)
    assert restored == value
    assert getattr(restored, "model_fields_set", None) == getattr(value, "model_fields_set", None)


def test_sets_in_pydantic_json_are_sorted():
    urls = [f"https://{letter}.example/" for letter in "abcdefgh"]
    site = Site.model_validate_json(json.dumps({"home": urls[0], "mirrors": {"eu": urls}}))
    assert plain(encode(site))["mirrors"] == {"eu": urls}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Host(password="hunter2", anything=[range(2)]), r"\.anything\[0\]: .*range.* equal value"),
        (Host(anything=iter(int, 1)), "iterator"),
        (Host(anything=nested(lambda v: [v, v], 60, Path("a"))), "16 MiB"),
        (Site.model_construct(), r"\.home: the field has no value"),
    ],
    ids=range(4),
)
def test_fields_that_would_not_come_back_are_refused(model, message):
    with pytest.raises(UnstorableValue, match=message) as caught:
        encode(model)
    assert "hunter2" not in str(caught.value)


def test_added_fields_get_their_defaults():
    assert decode(stored("namedtuple", "Point", {"x": 1})) == Point(1, 0)
    order = decode(stored("dataclass", "Order", {"lines": [1]}))
    assert vars(order) == {"lines": [1], "notes": [], "count": 0}
    assert decode(stored("dataclass", f"{__name__}:Limit", {})).amount == 5
    customer = decode(stored("model", "Customer", {"name": "Ada"}))
    assert (customer.tier, customer.model_fields_set) == (1, {"name"})


def test_a_parametrisation_not_yet_made_falls_back_to_an_equal_instance():
    assert decode(stored("model", "Page", {"items": [1]}, generic="Page[New]")) == Page(items=[1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (stored("dataclass", "Line", {}), "total that was not stored. Give the field a default"),
        (stored("dataclass", "Line", {"total": 1, "tax": 2}), "no longer has the field tax"),
        (stored("namedtuple", "Point", {}), "field x"),
        (stored("model", "Page", {}), "field items"),
        (stored("model", "Page", {"items": []}, extra={"a": 1}), "extra fields"),
        (stored("model", "Page", {"items": []}, generic="Page[New]", json=["items"]), "parameters"),
        (stored("enum", "Colour", "blue", name="BLUE"), "no member BLUE"),
        (stored("enum", "Colour", "blue", name="RED"), "another value"),
        (stored("enum", "Access", 3, name="READ|DELETE"), "no member"),
        (stored("dataclass", "Gone", {}), "no imported module has"),
        (stored("dataclass", "Point", {"x": 1}), "now of kind 'namedtuple'"),
        (stored("enum", "builtins:dict", 1), "now of kind 'other'"),
        (stored("enum", "builtins:print", 1), "no imported module has"),
    ],
    ids=range(13),
)
def test_mismatches_are_named(data, message):
    with pytest.raises(UnreadableValue, match=message):
        decode(data)


def test_names_in_data_import_nothing_and_run_no_hook(monkeypatch):
    asked = []
    module = ModuleType("lazy")
    module.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, "lazy", module)
    for name in ("lazy:Thing", "this:Thing"):
        with pytest.raises(UnreadableValue):
            decode(stored("dataclass", name, {}))
    assert asked == []
    assert "this" not in sys.modules


class Reading(Enum):
    UNKNOWN = float("nan")


class Ticket(Enum):
    FIRST = "first"

    @classmethod
    def _missing_(cls, value):
        member = object.__new__(cls)
        member._name_, member._value_ = uuid4().hex, value
        return member


def test_an_unchanged_class_is_not_blamed_on_its_earlier_definition():
    for value, cause in ((Reading.UNKNOWN, "not equal to its own copy"), (Ticket(2), "no member")):
        with pytest.raises(UnstorableValue, match=cause) as refused:
            encode(value)
        assert "earlier definition" not in str(refused.value)


def test_a_changed_enum_is_blamed_on_its_definition():
    stored = encode(Ticket.FIRST).replace(b'"v":"first"', b'"v":"other"')
    with pytest.raises(
        UnreadableValue, match=r"another value now\. Restore its earlier definition"
    ):
        decode(stored)
