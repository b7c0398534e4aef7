"""Turns the OpenAI Agents SDK's items into the form that is recorded, and a recorded reply back."""

from typing import Any

from agents import ModelResponse
from agents.usage import Usage
from openai._models import construct_type
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

from counterfoil._errors import DefinitionError
from counterfoil.frameworks import _runs, _turns
from counterfoil.frameworks._turns import Json

_USAGE = TypeAdapter(Usage)


def dump_prompt(instructions: str | None, input: str | list[Any], options: Json) -> list[Json]:
    if options.get("conversation_id") and _runs.records_unguarded():
        raise DefinitionError(
            "With conversation_id, a call that is tried again would add to the provider's copy of "
            "the conversation twice, so the model was not called. Pass earlier messages as input."
        )
    items = [{"role": "user", "content": input}] if isinstance(input, str) else input
    system = [_turns.message("system", instructions)] if instructions else []
    return system + list(map(_message, items))


def load_response(native: Json) -> ModelResponse:
    output: Any = [construct_type(value=v, type_=ResponseOutputItem) for v in native["output"]]
    return ModelResponse(output, _USAGE.validate_python(native["usage"]), *native["ids"])


def _message(item: Json) -> Json:
    match item:
        case {"type": "function_call"}:
            return _turns.message("assistant", None, [_call(item)])
        case {"type": "function_call_output"}:
            return _turns.result(item["call_id"], item["output"])
        case {"role": role, "content": content}:
            return _turns.message(role, _text([item]) if role == "assistant" else content)
    return _turns.message("assistant", [item])


def _call(item: Json) -> tuple[str, str, str]:
    return item["call_id"], item["name"], item["arguments"]


def _text(items: list[Json]) -> str:
    said = [item["content"] for item in items if "role" in item]
    parts = [p for each in said for p in ([{"text": each}] if isinstance(each, str) else each)]
    return "\n".join(part.get("text") or part.get("refusal") or "" for part in parts)


def dump_reply(turn: _turns.ModelTurn, response: ModelResponse, model_name: object) -> Json:
    output = [item.model_dump(mode="json", exclude_unset=True) for item in response.output]
    for item, made in zip(output, response.output, strict=True):
        item["type"] = made.type
    calls = [item for item in output if item["type"] == "function_call"]
    for call in calls:
        call["call_id"] = turn.unique_id(call["call_id"])
    native = {
        "output": output,
        "usage": _USAGE.dump_python(response.usage, mode="json"),
        "ids": [response.response_id, response.request_id],
    }
    said = _turns.message("assistant", _text(output), map(_call, calls))
    return _turns.reply(said, response.usage, model_name, native)
