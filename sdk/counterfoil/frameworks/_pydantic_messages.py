"""Turns Pydantic AI's messages into the form that is recorded, and a recorded reply back."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as pa

from counterfoil.frameworks import _turns
from counterfoil.frameworks._turns import Json


def dump_reply(turn: _turns.ModelTurn, response: pa.ModelResponse) -> Json:
    parts = [
        replace(part, tool_call_id=turn.unique_id(part.tool_call_id))
        if isinstance(part, pa.ToolCallPart)
        else part
        for part in response.parts
    ]
    response = replace(response, parts=parts)
    native = pa.ModelMessagesTypeAdapter.dump_python([response], mode="json")
    return _turns.reply(_assistant_message(response), response.usage, response.model_name, native)


def load_response(native: Any) -> pa.ModelResponse:
    [response] = pa.ModelMessagesTypeAdapter.validate_python(native)
    assert isinstance(response, pa.ModelResponse)
    return response


def dump_prompt(messages: Sequence[pa.ModelMessage]) -> Iterator[Json]:
    requests = (m for m in reversed(messages) if isinstance(m, pa.ModelRequest))
    if instructions := next((request.instructions for request in requests), None):
        yield _turns.message("system", instructions)
    for message in messages:
        if isinstance(message, pa.ModelResponse):
            yield _assistant_message(message)
        else:
            yield from map(_part, message.parts)


def _part(part: Any) -> Json:
    match part:
        case pa.SystemPromptPart():
            return _turns.message("system", part.content)
        case pa.UserPromptPart(content=str(text)):
            return _turns.message("user", text)
        case pa.UserPromptPart():
            return _turns.message("user", [_content(item) for item in part.content])
        case pa.ToolReturnPart():
            return _turns.result(part.tool_call_id, part.model_response_str())
        case pa.RetryPromptPart() if part.tool_name:
            return _turns.result(part.tool_call_id, part.model_response())
        case pa.RetryPromptPart():
            return _turns.message("user", part.model_response())
    content = getattr(part, "content", None)
    return _turns.message(part.part_kind, content if isinstance(content, str) else None)


def _content(item: Any) -> Any:
    if isinstance(item, pa.BinaryContent):
        return {"media_type": item.media_type, "sha256": hashlib.sha256(item.data).hexdigest()}
    if isinstance(item, str):
        return item
    return {"kind": item.kind} | {k: v for k, v in vars(item).items() if k in ("url", "content")}


def _assistant_message(response: pa.ModelResponse) -> Json:
    calls = [(call.tool_call_id, call.tool_name, call.args) for call in response.tool_calls]
    return _turns.message("assistant", response.text, calls)
