import typing
from string import Formatter
from typing import get_args

import pytest

import console.urls  # noqa: F401 (it registers the sentences of every feature)
from console.http.pages import shapes, text
from console.timeline.sentences import SENTENCES, By
from counterfoil import codec
from ledger.format import facts as f


def fixed_words(annotation):
    words = [a for a in get_args(annotation) if isinstance(a, str)]
    return words or [word for inner in get_args(annotation) for word in fixed_words(inner)]


def sentences(facts, entry):
    if not isinstance(entry, By):
        return [entry.words]
    words = fixed_words(typing.get_type_hints(facts)[entry.fact])
    assert set(entry.choices) - {None} == set(words or [True, False])
    return [s for choice in entry.choices.values() for s in sentences(facts, choice)]


@pytest.mark.parametrize("type", f.TYPES)
def test_every_event_has_a_sentence_for_each_of_its_cases(type):
    facts = f.TYPES[type]
    known = {
        "who",
        *facts.__struct_fields__,
        *(["tool"] if issubclass(facts, f.IntentFacts) else []),
        *(["opened"] if facts is f.PayloadsOpened else []),
    }
    for sentence in sentences(facts, SENTENCES[facts]):
        assert {name for _, name, _, _ in Formatter().parse(sentence) if name} <= known
        assert sentence.endswith(".")


@pytest.mark.parametrize(
    ("value", "hidden"),
    [("a\u202e\u200bb", 2), ("\U000e0041", 1), ("\\u202e", 0), ("\\\u202e", 1), ("a\n\tb", 0)],
)
def test_only_a_character_that_was_really_hidden_is_flagged(value, hidden):
    rendered = codec.render(codec.encode(value))
    assert text.hidden_in(value) == hidden
    assert ("<mark" in text.code(rendered)) == bool(hidden)


def test_right_to_left_strings_cannot_trade_places():
    html = text.code(codec.render(codec.encode({"שם": "חשבון"})))
    assert html.count('<bdi dir="ltr">') == 2


def test_a_shape_that_contains_itself_is_sketched_to_a_depth():
    node = {
        "type": "object",
        "required": ["id"],
        "properties": {"id": {"type": "string"}, "next": {"$ref": "#/$defs/Node"}},
    }
    sketch = shapes.sketch({"$defs": {"Node": node}, "$ref": "#/$defs/Node"})
    assert sketch.startswith('{\n  "id": <text>,\n  "next": {')
    assert sketch.endswith("} (optional)\n}")
