"""Reads tokens and cost from a model's reply, whichever client made it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from counterfoil._errors import DefinitionError
from counterfoil._options import Money, nanos
from counterfoil._protocol import Spent

log = logging.getLogger("counterfoil")

_MOST_TOKENS = 10**12
_HOLDERS = ("usage", "usage_metadata")
# The first name that is present in each group counts, and the groups add up.
_INPUT = (
    ("input_tokens", "prompt_tokens", "prompt_token_count", "inputTokens", "prompt_eval_count"),
    ("cache_creation_input_tokens",),
    ("cache_read_input_tokens",),
)
_OUTPUT = (
    ("output_tokens", "completion_tokens", "candidates_token_count", "outputTokens", "eval_count"),
    ("thoughts_token_count",),
)


@dataclass(frozen=True)
class Price:
    """What a million tokens cost, in whatever currency budgets are set in."""

    input: Money
    output: Money

    def __post_init__(self) -> None:
        nanos("Price(input=)", self.input)
        nanos("Price(output=)", self.output)


@dataclass(frozen=True)
class Usage:
    """What one model call used. With no `cost`, the model's price gives it."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: Money | None = None


def check_options(owner: str, price: object, usage: object) -> None:
    if not isinstance(price, Price | None):
        raise DefinitionError(f"{owner}: price takes cf.Price(input=, output=), not {price!r}.")
    if not (usage is None or callable(usage)):
        raise DefinitionError(f"{owner}: usage takes a function of the reply, not {usage!r}.")


def spent(reply: object, price: Price | None, read: Callable[[Any], Usage] | None) -> Spent:
    """A reply has been paid for, so it is kept even if its usage cannot be read."""
    try:
        usage = (read or _find)(reply)
        used = [
            min(max(int(n), 0), _MOST_TOKENS) for n in (usage.input_tokens, usage.output_tokens)
        ]
        cost = usage.cost
        if cost is None and price:
            cost = (
                used[0] * Decimal(str(price.input)) + used[1] * Decimal(str(price.output))
            ) / 10**6
        return Spent(used[0], used[1], None if cost is None else nanos("Usage(cost=)", cost))
    except Exception as error:
        log.warning("A model's usage could not be read (%s).", type(error).__name__)
        return Spent(0, 0, None)


def _find(reply: object) -> Usage:
    holder = next(filter(None, (_get(reply, name) for name in _HOLDERS)), reply)
    return Usage(_count(holder, _INPUT), _count(holder, _OUTPUT))


def _count(holder: object, groups: tuple[tuple[str, ...], ...]) -> int:
    found = ((_get(holder, name) for name in names) for names in groups)
    return sum(next((n for n in counts if isinstance(n, int)), 0) for counts in found)


def _get(holder: object, name: str) -> object:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
