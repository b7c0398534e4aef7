"""Finds the token counts in a model's reply, whichever client made it.

Providers disagree on whether their count of input includes the tokens that went through the prompt
cache. `Tokens.input` always does. genai-prices has readers too, but they must be told the provider,
and know neither LiteLLM's replies, nor the objects of Gemini's SDK, nor those of the frameworks.
"""

import json
from dataclasses import dataclass
from typing import Any

from counterfoil._http.retry_advice import at

MAX_COUNT = 10**12


@dataclass(frozen=True)
class Tokens:
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, which costs more."""
    model: str | None = None
    is_local: bool = False
    """Ollama ran it on the user's own machine, so it has no list price."""
    anthropic_cache: bool = False
    """The cache was counted under Anthropic's or Bedrock's names, which suggests their rates."""


@dataclass(frozen=True)
class _Format:
    """The dotted paths of one kind of usage object.

    The counts at `input` are added up, and so are those at `output`. The paths for the cache are
    other names for one count.
    """

    input: tuple[str, ...]
    output: tuple[str, ...]
    cache_read: tuple[str, ...] = ()
    cache_write: tuple[str, ...] = ()
    cache_write_1h: tuple[str, ...] = ()


_FORMATS = (
    # OpenAI's chat completions and their imitators. LiteLLM repeats the cached tokens under
    # Anthropic's names, although `prompt_tokens` includes them.
    _Format(
        ("prompt_tokens",),
        ("completion_tokens",),
        (
            "prompt_tokens_details.cached_tokens",
            "cache_read_input_tokens",
            "prompt_cache_hit_tokens",
        ),
        (
            "prompt_tokens_details.cache_write_tokens",
            "prompt_tokens_details.cache_creation_tokens",
            "cache_creation_input_tokens",
        ),
        ("prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",),
    ),
    # Anthropic, which counts cached tokens apart. Then OpenAI's responses, Pydantic AI and
    # LangChain, which include them.
    _Format(
        ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        ("output_tokens",),
        (
            "cache_read_input_tokens",
            "input_tokens_details.cached_tokens",
            "cache_read_tokens",
            "input_token_details.cache_read",
            "input_token_details.priority_cache_read",
            "input_token_details.flex_cache_read",
        ),
        (
            "cache_creation_input_tokens",
            "input_tokens_details.cache_write_tokens",
            "cache_write_tokens",
            "input_token_details.cache_creation",
            "input_token_details.priority_cache_creation",
            "input_token_details.flex_cache_creation",
        ),
        (
            "cache_creation.ephemeral_1h_input_tokens",
            "cache_write_1h_tokens",
            "input_token_details.ephemeral_1h_input_tokens",
        ),
    ),
    # Bedrock's Converse, which counts cached tokens apart.
    _Format(
        ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
        ("outputTokens",),
        ("cacheReadInputTokens",),
        ("cacheWriteInputTokens",),
    ),
    # Gemini, over REST and then through its SDK. Thoughts are billed as output.
    _Format(
        ("promptTokenCount", "toolUsePromptTokenCount"),
        ("candidatesTokenCount", "thoughtsTokenCount"),
        ("cachedContentTokenCount",),
    ),
    _Format(
        ("prompt_token_count", "tool_use_prompt_token_count"),
        ("candidates_token_count", "thoughts_token_count"),
        ("cached_content_token_count",),
    ),
    # Ollama.
    _Format(("prompt_eval_count",), ("eval_count",)),
)
_HOLDERS = ("usage", "usage_metadata", "usageMetadata")
_MODEL_NAMES = (
    "model",
    "modelVersion",
    "model_version",
    "model_name",
    "response_metadata.model_name",
    "response_metadata.model",
)
_ANTHROPIC_NAMES = (
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "cacheReadInputTokens",
    "cacheWriteInputTokens",
)


def find(reply: object) -> Tokens | None:
    """Return None if every count is zero, which is how frameworks report that none was given."""
    if isinstance(reply, str | bytes):
        try:
            reply = json.loads(reply)
        except (ValueError, RecursionError):
            return None
    holders = [at(reply, name) for name in _HOLDERS]
    usage = next((holder for holder in holders if holder is not None), reply)
    for form in _FORMATS:
        if not (_count(usage, form.input[0]) or _count(usage, form.output[0])):
            continue
        read, written, for_an_hour = (
            max((_count(usage, path) for path in paths), default=0)
            for paths in (form.cache_read, form.cache_write, form.cache_write_1h)
        )
        for_an_hour = for_an_hour or _bedrock_hour(usage)
        # LangChain may give the writes only by how long they are kept.
        briefly = _count(usage, "input_token_details.ephemeral_5m_input_tokens")
        written = max(written, briefly + for_an_hour)
        names = (at(reply, path) for path in _MODEL_NAMES)
        model = next((name for name in names if isinstance(name, str) and name), None)
        return Tokens(
            input=max(sum(_count(usage, path) for path in form.input), read + written),
            output=sum(_count(usage, path) for path in form.output),
            cache_read=read,
            cache_write=written,
            cache_write_1h=for_an_hour,
            model=model,
            is_local=form is _FORMATS[-1],
            anthropic_cache=any(_count(usage, name) for name in _ANTHROPIC_NAMES),
        )
    return None


def as_json(usage: object, model: object) -> dict[str, Any]:
    """A framework's usage object and its model's name, as part of a reply that `find` can read."""
    tokens = find({"usage": usage}) or Tokens(0, 0)
    cached = {
        "cache_read_tokens": tokens.cache_read,
        "cache_write_tokens": tokens.cache_write,
        "cache_write_1h_tokens": tokens.cache_write_1h,
    }
    counts = {"input_tokens": tokens.input, "output_tokens": tokens.output}
    counts |= {name: count for name, count in cached.items() if count}
    return {"usage": counts} | ({"model": model} if isinstance(model, str) else {})


def _count(usage: object, path: str) -> int:
    count = at(usage, path)
    if isinstance(count, str) and count.isdecimal():  # Protobuf's JSON quotes 64-bit numbers.
        count = float(count)
    return int(min(count, MAX_COUNT)) if isinstance(count, int | float) and count > 0 else 0


def _bedrock_hour(usage: object) -> int:
    details = at(usage, "cacheDetails")
    writes = details if isinstance(details, list) else []
    return sum(_count(write, "inputTokens") for write in writes if at(write, "ttl") == "1h")
