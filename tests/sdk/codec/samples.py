"""Classes and strategies shared by the codec's tests."""

import enum
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone
from decimal import Decimal
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pydantic
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

T = TypeVar("T")
PARIS = ZoneInfo("Europe/Paris")

repeatable = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


class Colour(enum.Enum):
    RED = "red"
    MIXED = (1, Decimal("0.5"))


class Level(enum.IntEnum):
    LOW = 1


class Currency(enum.StrEnum):
    EUR = "eur"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = 0


@dataclass(frozen=True, slots=True)
class Line:
    total: Any


@dataclass
class Order:
    lines: list
    notes: list = field(default_factory=list)
    count: int = field(init=False, default=0)

    def __post_init__(self):
        self.count = len(self.lines)
        self.notes.append("made")


class Customer(pydantic.BaseModel, extra="allow"):
    name: Any = pydantic.Field(alias="fullName")
    tier: int = 1


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Tags(pydantic.RootModel[list[str]]):
    pass


class Site(pydantic.BaseModel, frozen=True, strict=True):
    home: pydantic.HttpUrl
    mirrors: dict[str, frozenset[pydantic.HttpUrl]] = {}


texts = st.text(st.characters(exclude_categories=()) | st.sampled_from('$"\\\0\ud83d\ude00'))
zones = st.sampled_from([None, UTC, PARIS, timezone(-timedelta(hours=3, seconds=1))])
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    texts,
    st.binary(),
    st.decimals().filter(lambda number: not number.is_snan()),
    st.uuids(),
    st.dates(),
    st.times(timezones=zones),
    st.datetimes(timezones=zones),
    st.timedeltas(),
    st.sampled_from([*Colour, *Level, *Currency, Access(0), Access(3), "$"]),
)
keys = leaves | st.tuples(leaves, leaves) | st.builds(Line, leaves)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.sets(keys, max_size=3),
        st.frozensets(keys, max_size=3),
        st.dictionaries(texts, inner),
        st.dictionaries(keys, inner, max_size=3),
        st.builds(Point, inner, inner),
        st.builds(Line, inner),
        st.builds(lambda name, note: Customer(fullName=name, note=note), inner, inner),
    ),
    max_leaves=8,
)


def nested(wrap, levels, value=0):
    for _ in range(levels):
        value = wrap(value)
    return value
