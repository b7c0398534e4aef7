"""What a model call cost, by the user's price or else by the price list of genai-prices.

That list comes with the package, and nothing here asks the network for a newer one. It takes a
while to import, so it is loaded only when a reply needs it.
"""

import contextlib
import functools
import logging
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from counterfoil._errors import DefinitionError
from counterfoil._http.retry_advice import at
from counterfoil._options import Money, to_nanos
from counterfoil._results import token_counts
from counterfoil._results.token_counts import Tokens
from counterfoil.protocol import MODEL_NAME, TokenUsage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

log = logging.getLogger("counterfoil")

# Multiples of the price of input: for a read of the cache, a write, and a write kept for an hour.
_ANTHROPIC_RATES = Decimal("0.1"), Decimal("1.25"), Decimal(2)
_NO_DISCOUNT = Decimal(1), Decimal(1), Decimal(1)


@dataclass(frozen=True)
class Price:
    """What a million tokens cost, in whatever currency budgets are set in.

    A price for the cache that is left out is `input` times the provider's usual rate.
    """

    input: Money
    output: Money
    _: KW_ONLY
    cache_read: Money | None = None
    cache_write: Money | None = None

    def __post_init__(self) -> None:
        to_nanos("Price(input=)", self.input)
        to_nanos("Price(output=)", self.output)
        for name in ("cache_read", "cache_write"):
            if (amount := getattr(self, name)) is not None:
                to_nanos(f"Price({name}=)", amount)


@dataclass(frozen=True)
class Usage:
    """What one model call used. With no `cost`, the model's price gives it.

    `input_tokens` includes those that were read from the cache or written to it. `model` is the
    name to look up in the price list, and to show in traces.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cost: Money | None = None
    _: KW_ONLY
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model: str | None = None


def check_options(owner: str, price: object, usage: object) -> None:
    if not isinstance(price, Price | None):
        raise DefinitionError(f"{owner}: price takes cf.Price(input=, output=), not {price!r}.")
    if not (usage is None or callable(usage)):
        raise DefinitionError(f"{owner}: usage takes a function of the reply, not {usage!r}.")


def spent(
    owner: str, reply: object, price: Price | None, read: Callable[[Any], Usage] | None
) -> TokenUsage | None:
    """Return the usage, or None if it is unreadable. Never raise: the reply has been paid for."""
    try:
        if read:
            usage = read(reply)
            tokens, cost = _as_tokens(usage), usage.cost
        elif found := token_counts.find(reply):
            # Gateways such as OpenRouter say what they charged.
            billed = None if price else at(reply, "usage.cost")
            tokens, cost = found, billed if isinstance(billed, int | float) and billed > 0 else None
        else:
            if price or not isinstance(reply, str):  # Plain text is what a scripted model gives.
                _warn_once(owner, "its reply has no token counts. Return all of it, or give usage=")
            return None
    except Exception as error:
        _warn_once(owner, f"reading its usage raised {type(error).__name__}. Check usage=")
        return None
    is_a_name = isinstance(tokens.model, str) and re.fullmatch(MODEL_NAME, tokens.model)
    name = tokens.model if is_a_name else None
    try:
        cost = _cost(tokens, price) if cost is None else cost
        if cost is not None:
            return TokenUsage(tokens.input, tokens.output, to_nanos("Usage(cost=)", cost), name)
        _warn_once(owner, "it has no price. Give it price=cf.Price(input=, output=)")
    except Exception as error:
        _warn_once(owner, f"working out its cost raised {type(error).__name__}. Check its price")
    return TokenUsage(tokens.input, tokens.output, None, name)


@functools.cache
def _warn_once(owner: str, why: str) -> None:
    log.warning("%s is not fully counted against budgets, because %s.", owner, why)


def _as_tokens(usage: Usage) -> Tokens:
    given = usage.input_tokens, usage.output_tokens
    cached = usage.cache_read_tokens, usage.cache_write_tokens
    input, output, read, written = (
        min(max(int(n), 0), token_counts.MAX_COUNT) for n in (*given, *cached)
    )
    return Tokens(max(input, read + written), output, read, written, model=usage.model)


def _cost(tokens: Tokens, price: Price | None) -> Decimal | None:
    if not (tokens.input or tokens.output):
        return Decimal(0)
    if price is None:
        listed = _listed(tokens)
        return listed.total_price if listed else None
    input = Decimal(str(price.input))
    read, write, write_1h = (input * rate for rate in _cache_rates(tokens))
    if price.cache_read is not None:
        read = Decimal(str(price.cache_read))
    if price.cache_write is not None:
        write = write_1h = Decimal(str(price.cache_write))
    return (
        (tokens.input - tokens.cache_read - tokens.cache_write) * input
        + tokens.cache_read * read
        + (tokens.cache_write - tokens.cache_write_1h) * write
        + tokens.cache_write_1h * write_1h
        + tokens.output * Decimal(str(price.output))
    ) / 10**6


def _cache_rates(tokens: Tokens) -> tuple[Decimal, Decimal, Decimal]:
    """Assume no cache discount without evidence of one, so that a budget errs towards stopping."""
    if not (tokens.cache_read or tokens.cache_write):
        return _NO_DISCOUNT
    listed = _listed(tokens)
    if listed and (input := _per_million(listed, "input")):
        read = _per_million(listed, "cache_read") or input
        write = _per_million(listed, "cache_write") or input
        write_1h = _per_million(listed, "cache_write_1h") or write
        return read / input, write / input, write_1h / input
    is_claude = tokens.anthropic_cache or "claude" in (tokens.model or "").lower()
    return _ANTHROPIC_RATES if is_claude else _NO_DISCOUNT


def _per_million(listed: "PriceCalculation", kind: str) -> Decimal | None:
    price = getattr(listed.model_price, f"{kind}_mtok", None)
    base: Decimal | None = getattr(price, "base", price)  # Long prompts may have dearer tiers.
    return base


def _listed(tokens: Tokens) -> "PriceCalculation | None":
    """The call at its model's list price in US dollars, if the list has that model."""
    if not tokens.model or tokens.is_local:
        return None
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
    )
    # LiteLLM's names begin with the provider, as in openai/gpt-4o. Bedrock has names of its own.
    for provider in ("litellm", "aws"):
        with contextlib.suppress(LookupError):
            name = tokens.model.removeprefix("models/")
            return genai_prices.calc_price(usage, name, provider_id=provider)
    return None
