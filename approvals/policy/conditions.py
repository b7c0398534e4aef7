"""A test of one argument, such as `amount > 100`. It is true, false, or cannot be evaluated.

Nothing is ever converted: text that looks like a number is not a number, and nor is a boolean.
"""

import operator
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

PATH = r"[^\W\d][\w-]*(?:\.[\w-]+)*"

_NUMBER, _TEXT, _ANY = ("number",), ("text",), ("number", "text", "boolean")
_OPERATORS: dict[str, tuple[Callable[[Any, Any], bool], tuple[str, ...]]] = {
    "==": (operator.eq, _ANY),
    "!=": (operator.ne, _ANY),
    "<=": (operator.le, _NUMBER),
    ">=": (operator.ge, _NUMBER),
    "<": (operator.lt, _NUMBER),
    ">": (operator.gt, _NUMBER),
    "in": (lambda value, choices: value in choices, _ANY),
    "not in": (lambda value, choices: value not in choices, _ANY),
    "starts with": (str.startswith, _TEXT),
    "ends with": (str.endswith, _TEXT),
    "contains": (operator.contains, _TEXT),
}
_OPERATOR_PATTERN = "|".join(
    rf"(?<=\s){name}\b" if name[0].isalpha() else name for name in _OPERATORS
)
_CONDITION = re.compile(rf"\s*({PATH})\s*({_OPERATOR_PATTERN})([^\n#]*|\s*[\"'\[][^\n]*)")


def find(arguments: object, path: str) -> object:
    """The value at a dotted path, or None if there is none."""
    value = arguments
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def number(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    exact = Decimal(repr(value)) if isinstance(value, float) else Decimal(value)
    return exact if exact.is_finite() else None


def scalar(value: object) -> tuple[str, Decimal | str | bool] | None:
    """Pair the value with its kind, so that True differs from 1. None if it is not a scalar."""
    if isinstance(value, bool | str):
        return "boolean" if isinstance(value, bool) else "text", value
    exact = number(value)
    return None if exact is None else ("number", exact)


@dataclass(frozen=True)
class Condition:
    path: str
    operator: str
    kind: str
    operand: Any
    written: str = field(compare=False)

    @classmethod
    def parse(cls, text: object) -> "Condition":
        match = _CONDITION.fullmatch(text) if isinstance(text, str) else None
        if match is None:
            raise ValueError(
                f"{text!r} is not a condition. Write an argument, an operator and a value, as in "
                f'"amount > 100". The operators are: {", ".join(_OPERATORS)}'
            )
        path, name, literal = match.groups()
        return cls(path, name, *_operand(name, literal.strip()), written=match[0].strip())

    def holds(self, arguments: object) -> bool | None:
        """Return None if the argument is missing, or is of another kind than the operand."""
        found = scalar(find(arguments, self.path))
        if found is None or found[0] != self.kind:
            return None
        return _OPERATORS[self.operator][0](found[1], self.operand)


def _operand(name: str, literal: str) -> tuple[str, Any]:
    try:
        value = tomllib.loads(f"value = {literal}", parse_float=Decimal)["value"]
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"{literal!r} is not one value. Write a number such as 1250.50, text in quotes, true "
            "or false. For several conditions, give a list of them"
        ) from None
    wants_list, kinds = name.endswith("in"), _OPERATORS[name][1]
    items = [scalar(item) for item in (value if isinstance(value, list) else [value])]
    found = {item and item[0] for item in items}
    if wants_list != isinstance(value, list) or len(found) != 1 or not found <= set(kinds):
        what = " or ".join(f"a {kind}" if kind != "text" else "text in quotes" for kind in kinds)
        wanted = f"a list whose items are all of one kind: {what}" if wants_list else what
        raise ValueError(f"{name!r} takes {wanted}, not {literal}")
    values = [item[1] for item in items if item]
    return str(found.pop()), frozenset(values) if wants_list else values[0]
