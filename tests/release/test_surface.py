"""A program that was written against a release works with every later one."""

import copy
from collections import Counter
from typing import Literal

import msgspec.inspect
import pytest

import counterfoil as cf
from console.http.api.inputs import Body
from console.http.api.outputs import Output
from console.reference.api import get_schema
from counterfoil import codec
from counterfoil.protocol.messages import WireMessage
from tests.release import surface


@pytest.mark.parametrize("kind", surface.KINDS)
def test_nothing_recorded_is_broken_and_nothing_new_is_unrecorded(ledger, kind):
    recorded, current = surface.recorded(kind), surface.current(kind)
    assert surface.breaks(recorded, current) == []
    assert current == recorded, "Record the additions: python -m tests.release.surface"


@pytest.mark.parametrize(
    ("new", "said"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, []),
        (lambda a=0, b=1, c=2: 0, []),
        (lambda a, b=1: 0, ["no longer has c", "no longer has c=2"]),
        (lambda a, b=5, *, c=2: 0, ["no longer has b=1"]),
        (lambda a, *, b=1, c=2: 0, ["no longer has b#1"]),
        (lambda a, b=1, *, c=2, d: 0, ["now needs d"]),
    ],
)
def test_a_signature_may_grow_but_not_change(new, said):
    old, new = ({"f": surface.signature(f)} for f in (lambda a, b=1, *, c=2: 0, new))
    assert surface.breaks(old, new) == [f"f {words}" for words in said]


def test_a_route_or_a_field_that_changes_is_noticed():
    document = copy.deepcopy(get_schema().root)
    old = dict(surface.api(document))
    start = document["paths"]["/api/v1/tasks"]["post"]
    [body] = surface._within(start["requestBody"], "$ref")
    body = body.rpartition("/")[2]
    document["components"]["schemas"][body]["required"].append("title")
    document["components"]["schemas"]["Problem"]["properties"]["code"]["type"] = "integer"
    del document["paths"]["/api/v1/checkpoint"]
    for path, most in (("tasks", 100), ("intents", 500)):
        parameters = document["paths"][f"/api/v1/{path}"]["get"]["parameters"]
        next(p for p in parameters if p["name"] == "limit")["schema"]["maximum"] = most
    assert sorted(surface.breaks(old, dict(surface.api(document)))) == sorted(
        [
            "GET /api/v1/checkpoint is gone",
            "GET /api/v1/tasks no longer has limit<=200",
            f"{body} now needs title",
            "Problem no longer has code:string",
        ]
    )


def test_a_change_to_what_an_event_may_hold_is_noticed():
    def event(cause, amount):
        inner = msgspec.defstruct("Inner", [("amount", amount)])
        outer = msgspec.defstruct("Outer", [("cause", cause), ("lines", tuple[inner, ...])])
        return dict(surface.stored("e", msgspec.inspect.type_info(outer)))

    old = event(Literal["a", "b"], int)
    assert surface.breaks(old, event(Literal["a", "b", "c"], int | None)) == []
    assert surface.breaks(old, event(Literal["a"], str)) == [
        "e/lines[] no longer has amount:int",
        "e no longer has cause=b",
    ]


def test_no_two_shapes_of_the_api_share_a_name():
    """The schema would describe one of them as the other, with no warning."""

    def descendants(cls):
        return {found for child in cls.__subclasses__() for found in (child, *descendants(child))}

    get_schema()
    names = Counter(
        cls.__name__ for cls in descendants(Body) | descendants(Output) | descendants(WireMessage)
    )
    assert [name for name, times in names.items() if times > 1] == []


@pytest.mark.parametrize(
    "value",
    [cf.Child("a"), cf.Found(1), cf.Absent(), cf.Price(1, "2.5"), cf.Budget(cost="0.10")],
    ids=lambda value: type(value).__name__,
)
def test_the_sdks_own_values_are_stored_under_their_public_names(value):
    stored = codec.encode(value)
    assert f'"counterfoil:{type(value).__name__}"'.encode() in stored
    assert codec.decode(stored) == value
