"""Turns LangChain's messages into the form that is recorded, and a recorded reply back."""

from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core import messages as lc
from langchain_core.outputs import ChatGeneration, ChatResult

from counterfoil.frameworks import _turns
from counterfoil.frameworks._turns import Json, ModelTurn

_ROLES = {"human": "user", "ai": "assistant"}


def dump_message(message: lc.BaseMessage) -> Json:
    if isinstance(message, lc.ToolMessage):
        return _turns.result(message.tool_call_id, message.content)
    calls = [(c["id"], c["name"], c["args"]) for c in getattr(message, "tool_calls", ())]
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    content = message.text if isinstance(message, lc.AIMessage) else message.content
    return _turns.message("assistant" if calls else role, content, calls)


def dump_reply(turn: ModelTurn, response: ModelResponse[Any]) -> Json:
    said, *answers = response.result
    if not isinstance(said, lc.AIMessage):
        raise TypeError(f"guard.model() takes a chat model, but this returned {type(said)}.")
    answered = {getattr(answer, "tool_call_id", None) for answer in answers}
    calls = [
        c if c["id"] in answered else {**c, "id": turn.unique_id(c["id"])} for c in said.tool_calls
    ]
    said = said.model_copy(update={"tool_calls": calls})
    native = {
        "messages": lc.messages_to_dict([said, *answers]),
        "structured": response.structured_response,
    }
    model = said.response_metadata.get("model_name") or said.response_metadata.get("model")
    return _turns.reply(dump_message(said), said.usage_metadata, model, native)


def load_response(native: Json) -> ModelResponse[Any]:
    return ModelResponse(lc.messages_from_dict(native["messages"]), native["structured"])


def dump_result(turn: ModelTurn, result: ChatResult) -> Json:
    return dump_reply(turn, ModelResponse([each.message for each in result.generations]))


def load_result(native: Json) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=m) for m in load_response(native).result])
