"""Whatever input can hold is stored, and no part of a value is dropped without a word."""

import copy
import functools
import json
import os
import pickle
import re
import subprocess
import sys
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from fractions import Fraction
from ipaddress import IPv4Interface, IPv6Address, IPv6Network
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest

from counterfoil import UnreadableValue, UnstorableValue, codec
from counterfoil._definitions.business_key import BusinessKey
from counterfoil._signatures.arguments import NamedCall
from counterfoil.codec import canonical, decode, encode, is_same_call, plain, render
from tests.sdk.codec.samples import Colour, Line, Site

INPUTS = [
    (Path, "notes/a.txt"),
    (PurePosixPath, "/a"),
    (PureWindowsPath, "C:\\a"),
    (pydantic.AnyUrl, "urn:isbn:1"),
    (pydantic.HttpUrl, "https://example.org/a?b=1"),
    (pydantic.FileUrl, "file:///a"),
    (pydantic.PostgresDsn, "postgres://one:1,two:2/books"),
    (pydantic.RedisDsn, "redis://localhost:6379/0"),
    (pydantic.IPvAnyAddress, "192.0.2.1"),
    (IPv4Interface, "192.0.2.1/24"),
    (IPv6Address, "2001:db8::1"),
    (IPv6Network, "2001:db8::/32"),
    (re.Pattern, "(?i)a+"),
    (deque[int], [1, 2]),
    (Fraction, "1/3"),
    (complex, "1+2j"),
    (ZoneInfo, "Europe/Paris"),
    (pydantic.ByteSize, 1024),
    (Counter[str], {"a": 2}),
    (OrderedDict[str, int], {"b": 1, "a": 2}),
    (defaultdict[str, list[int]], {"a": [1]}),
]


@pytest.mark.parametrize(("hint", "given"), INPUTS, ids=[str(given) for _, given in INPUTS])
def test_what_input_can_hold_comes_back_and_reads_as_it_was_given(hint, given):
    value = pydantic.TypeAdapter(hint).validate_python(given)
    data = encode(value)
    assert (type(decode(data)), decode(data)) == (type(value), value)
    assert plain(data) == codec.structure(data) == given
    assert type(value).__name__ in render(data)


def test_a_process_that_has_not_imported_a_type_still_reads_it():
    data = encode([pydantic.HttpUrl("https://a.example/"), Fraction(1, 3), pydantic.SecretStr("x")])
    program = f"from counterfoil.codec import decode; print(decode({data!r}))"
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said == "[HttpUrl('https://a.example/'), Fraction(1, 3), SecretStr('**********')]\n"


@pytest.mark.parametrize(
    "secret",
    [
        pydantic.SecretStr("hunter2"),
        pydantic.SecretBytes(b"hunter2"),
        pydantic.Secret[list[str]](["hunter2"]),
    ],
    ids=range(3),
)
def test_a_secret_comes_back_and_no_view_shows_it(secret):
    data = encode({"a": secret})
    assert decode(data)["a"].get_secret_value() == secret.get_secret_value()
    assert plain(data) == codec.structure(data) == {"a": "[secret]"}
    assert render(data).endswith("([secret])\n}")


made = []


class Invoice(pydantic.BaseModel):
    cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)] = 0
    home: Annotated[Path, pydantic.AfterValidator(lambda path: path / "in")] = Path()
    memo: str = pydantic.Field(default="", exclude=True)
    _tenant: str = "default"
    _reference: UUID = pydantic.PrivateAttr(default_factory=uuid4)

    def model_post_init(self, _):
        made.append(self)


@dataclass
class Basket:
    items: list
    count: int = field(init=False, default=0)

    def __post_init__(self):
        made.append(self)
        self.reference = uuid4()

    @functools.cached_property
    def lock(self):
        return threading.Lock()


class Row(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * 2)


class Label(str):
    __slots__ = ("language",)


class Pair(NamedTuple):
    left: int


class NotedPair(Pair):
    pass


def having(instance, **attributes):
    for name, value in attributes.items():
        setattr(instance, name, value)
    return instance


def test_a_models_state_is_kept_and_none_of_its_code_runs_again():
    invoice = having(Invoice(cents=5, home="a", memo="late"), _tenant="north", _undeclared=1)
    made.clear()
    back = decode(encode(invoice))
    assert (back.cents, back.home, back.memo) == (500, Path("a/in"), "late")
    assert (back._tenant, back._reference, back._undeclared) == ("north", invoice._reference, 1)
    assert made == []


def test_a_dataclass_keeps_its_other_attributes_but_not_its_caches():
    basket = having(Basket([1]), count=7)
    assert basket.lock
    made.clear()
    assert vars(decode(encode(basket))) == {"items": [1], "count": 7, "reference": basket.reference}
    assert made == []


@pytest.mark.parametrize("value", [Row(a=1), Label("hi"), NotedPair(1)], ids=range(3))
def test_a_subclass_keeps_its_class_and_attributes_and_an_approver_sees_them(value):
    north, south = (encode(having(value, language=name)) for name in ("north", "south"))
    assert (type(decode(north)), decode(north)) == (type(value), value)
    assert decode(north).language == "north"
    assert canonical(north) != canonical(south)
    assert not is_same_call(north, south)
    assert '.language="north"' in render(north)


def test_the_settings_of_a_container_are_kept():
    counts, recent, pattern = decode(encode([defaultdict(int), deque([1], 1), re.compile("a", 2)]))
    assert (counts["new"], recent.maxlen, bool(pattern.match("A"))) == (0, 1, True)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (having(Invoice(), _tenant=threading.Lock()), r"\._tenant: .*cached_property"),
        (having(Basket([]), client=object()), r"\.client: .*cached_property"),
        (defaultdict(lambda: 1), "factory of this defaultdict"),
        (having(type("Nameless", (dict,), {})(), page=2), "not what its module holds"),
    ],
    ids=range(4),
)
def test_state_that_cannot_be_kept_is_refused(value, said):
    with pytest.raises(UnstorableValue, match=said):
        encode(value)


@pytest.mark.parametrize(
    "stored",
    [
        {"$": "object", "class": "subprocess:Popen", "v": "true"},
        {"$": "subclass", "class": "collections:defaultdict", "factory": "exit", "v": {}},
        {"$": "subclass", "class": "subprocess:Popen", "v": "true"},
        {"$": "secret", "class": "subprocess:Popen", "v": ["true"]},
        {"$": "secret", "class": "pydantic.types:SecretStr", "v": "[secret]"},
    ],
    ids=range(5),
)
def test_stored_data_cannot_name_just_any_class(stored):
    with pytest.raises(UnreadableValue):
        decode(json.dumps(stored).encode())


OLD_SITE = (
    b'{"$":"model","class":"tests.sdk.codec.samples:Site","unset":["mirrors"],"json":["home"],'
    b'"v":{"home":"https://a.example/","mirrors":{}}}'
)


def test_what_the_first_release_recorded_still_matches_on_replay():
    site = Site(home="https://a.example/")
    assert decode(OLD_SITE) == site
    assert canonical(OLD_SITE) == canonical(encode(site))
    assert not is_same_call(OLD_SITE, encode(Site(home="https://b.example/")))
    assert is_same_call(b'{"a":1}', encode(having(Row(a=1), page=2)))
    assert not is_same_call(b'"1"', encode(1))


def test_a_business_key_is_spelt_as_the_first_release_spelt_it():
    key = BusinessKey("visit", NamedCall(lambda site: None), "{site}")
    assert key({"site": Site(home="https://a.example/")}) == canonical(OLD_SITE).decode()
    assert key({"site": Path("a/b")}) == "a/b"


def test_sets_have_one_order_whatever_the_hash_seed():
    words = {f"word {n}" for n in range(30)}
    mixed = {None, Colour.RED, b"a", ("b", 1), Line("c"), frozenset(words)}
    program = (
        "import tests.sdk.codec.samples; from counterfoil.codec import decode\n"
        f"words, frozen, mixed = decode({encode([words, frozenset(words), mixed])!r})\n"
        "print(list(words), frozen, mixed, words - {'word 1'}, {'x', 'y'} | words, words.copy())\n"
        "print(dict.fromkeys(words), [words.pop() for _ in range(30)])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(outputs) == 1


def test_a_set_of_numbers_keeps_the_order_that_older_histories_saw():
    assert list(decode(encode({1, 2, 10, 300}))) == list(set([1, 10, 2, 300]))  # noqa: C405


def test_a_stable_set_behaves_as_a_set():
    words = decode(encode({"b", "a"}))
    assert words == copy.deepcopy(words) == pickle.loads(pickle.dumps(words)) == {"a", "b"}
    assert (repr(words), encode(words)) == ("{'a', 'b'}", encode({"a", "b"}))
    assert pydantic.TypeAdapter(set[str]).dump_json(words) == b'["a","b"]'
