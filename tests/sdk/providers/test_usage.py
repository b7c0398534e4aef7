import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest

import counterfoil as cf
from counterfoil._results import pricing
from tests.sdk.providers import clients
from tests.sdk.providers.provider import CHAT, CONVERSE, GEMINI, LITELLM, MESSAGE, RESPONSE
from tests.support.waiting import unique

PRICE = cf.Price(input=3, output=15)
# In millionths, 100 * 3 + 50 * 15, and 100,000 cached tokens at that share of 3.
AT_A_TENTH, AT_HALF, IN_FULL = 31_050, 151_050, 301_050
GEMINI_SDK = SimpleNamespace(
    model_version="models/gemini-2.5-flash",
    usage_metadata=SimpleNamespace(
        prompt_token_count=100_100,
        cached_content_token_count=100_000,
        candidates_token_count=30,
        thoughts_token_count=20,
        tool_use_prompt_token_count=None,
    ),
)


def counted(reply, price=PRICE, read=None):
    """Tokens in, tokens out, and the cost in millionths."""
    spent = pricing.spent(unique("Model"), reply, price, read)
    cost = spent and spent.cost_nanos and Decimal(spent.cost_nanos) / 1000
    return spent and (spent.input_tokens, spent.output_tokens, cost)


@pytest.mark.parametrize(
    ("reply", "cost"),
    [
        (CHAT, AT_HALF),
        (RESPONSE, AT_HALF),
        (MESSAGE, AT_A_TENTH),
        (MESSAGE | {"model": "not listed"}, AT_A_TENTH),
        (LITELLM, AT_A_TENTH),
        (CONVERSE, AT_A_TENTH),
        (GEMINI, AT_A_TENTH),
        (GEMINI_SDK, AT_A_TENTH),
        (CHAT | {"model": "not listed"}, IN_FULL),
    ],
)
def test_cached_tokens_are_counted_once_and_at_the_providers_rate(reply, cost):
    assert counted(reply) == (100_100, 50, cost)


@pytest.mark.parametrize(
    ("ask", "reply", "cost"),
    [
        (clients.chat, CHAT, AT_HALF),
        (clients.chat, LITELLM, AT_A_TENTH),
        (clients.responses, RESPONSE, AT_HALF),
        (clients.messages, MESSAGE, AT_A_TENTH),
        (clients.converse, CONVERSE, AT_A_TENTH),
        (clients.with_urllib, GEMINI, AT_A_TENTH),
    ],
)
def test_the_reply_of_a_real_client_is_read(provider, ask, reply, cost):
    provider.script = [(200, {}, reply)]
    assert counted(ask(provider.url)) == (100_100, 50, cost)


WRITTEN = {"input_tokens": 0, "output_tokens": 1, "cache_creation_input_tokens": 1000}
WRITTEN_FOR_AN_HOUR = WRITTEN | {"cache_creation": {"ephemeral_1h_input_tokens": 400}}


@pytest.mark.parametrize("model", [MESSAGE["model"], None])
def test_writing_to_the_cache_costs_more_than_input(model):
    assert counted({"model": model, "usage": WRITTEN}) == (1000, 1, 3750 + 15)
    assert counted({"model": model, "usage": WRITTEN_FOR_AN_HOUR}) == (1000, 1, 2250 + 2400 + 15)
    details = [{"ttl": "5m", "inputTokens": 600}, {"ttl": "1h", "inputTokens": 400}]
    bedrock = {"outputTokens": 1, "cacheWriteInputTokens": 1000, "cacheDetails": details}
    assert counted({"usage": bedrock}) == (1000, 1, 2250 + 2400 + 15)


def test_the_users_own_prices_for_the_cache_come_first():
    price = cf.Price(3, 15, cache_read=0, cache_write=4)
    assert counted(MESSAGE, price)[2] == 1050
    assert counted({"usage": WRITTEN_FOR_AN_HOUR}, price)[2] == 4015
    with pytest.raises(cf.DefinitionError, match="cache_read"):
        cf.Price(3, 15, cache_read=-1)


def test_with_no_price_the_bill_or_the_list_price_is_used():
    assert counted(MESSAGE, None)[2] == counted(LITELLM, None)[2] == AT_A_TENTH
    assert counted(CHAT | {"usage": CHAT["usage"] | {"cost": 0.25}}, None)[2] == 250_000
    local = {"model": "gpt-4o", "prompt_eval_count": 7, "eval_count": 2}
    assert counted(local, None) == (7, 2, None)


@pytest.mark.parametrize(
    ("given", "kept"),
    [("llama3.2:3b", True), ("openai/gpt-4o", True), ("The customer's car", False), ("a\n", False)],
)
def test_a_models_name_is_kept_and_free_text_is_not(given, kept):
    reply = {"model": given, "prompt_eval_count": 7, "eval_count": 2}
    assert pricing.spent("Model", reply, PRICE, None).model_name == (given if kept else None)


def test_a_usage_function_may_count_cached_tokens():
    usage = cf.Usage(100_100, 50, cache_read_tokens=100_000, model="gpt-4o")
    assert counted("Hi", read=lambda reply: usage) == (100_100, 50, AT_HALF)


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ("Hi", None),
        ({"usage": {"words": 9}}, None),
        ({"usage": {"input_tokens": 0, "output_tokens": float("nan")}}, None),
        (CHAT, lambda reply: reply["absent"]),
        (CHAT, lambda reply: 9),
    ],
)
def test_usage_that_cannot_be_read_is_not_zero(reply, read, caplog):
    assert counted(reply, read=read) is None
    assert "is not fully counted against budgets" in caplog.text


def test_prices_are_loaded_only_when_needed_and_open_no_socket():
    program = f"""
import sys, counterfoil as cf
from counterfoil._results.pricing import spent
assert spent("", {{"prompt_tokens": 1, "model": "gpt-4o"}}, cf.Price(1, 1), None).cost_nanos
assert not {{"genai_prices", "openai", "anthropic", "botocore", "requests"}} & set(sys.modules)
used = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and used.append(event))
assert spent("", {MESSAGE}, None, None).cost_nanos and not used
"""
    subprocess.run([sys.executable, "-c", program], check=True)
