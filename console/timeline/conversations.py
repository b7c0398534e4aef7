"""Reads a model call as a conversation, in the shapes that the common providers' clients use.

Whatever is not recognised is shown as data in its place, so no text of a prompt is passed over.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

_SYSTEM = ("system", "instructions", "system_instruction")
_MESSAGES = ("messages", "input", "contents", "prompt")
_BODY = ("content", "parts", "text")
_BOOKKEEPING = ("role", "type", "id", "status", "tool_call_id")
# The members that each kind of block shows. Any other member gets a block of its own.
_READ = {
    "text": ("text",),
    "thinking": ("thinking", "signature"),
    "call": ("function", "name", "arguments", "input", "call_id", "index"),
    "result": ("tool_use_id", "content", "call_id", "output", "is_error"),
}


@dataclass(frozen=True)
class ChatBlock:
    kind: Literal["text", "call", "result", "thinking", "data"]
    text: str
    label: str = ""
    call_id: str = ""  # The provider's id of a tool call, which its result repeats.
    is_error: bool = False


@dataclass(frozen=True)
class ChatMessage:
    role: str
    blocks: list[ChatBlock]


def prompt(arguments: Any) -> tuple[list[ChatMessage], dict[str, Any]]:
    """Split a model call's arguments into its messages and the rest."""
    rest = dict(arguments) if isinstance(arguments, dict) else {"arguments": arguments}
    if not any(name in rest for name in _MESSAGES):
        for name, inner in rest.items():  # Such as `request`, or `**options`.
            if isinstance(inner, dict) and "messages" in inner and not inner.keys() & rest.keys():
                rest = {k: v for k, v in rest.items() if k != name} | inner
                break
    found = [ChatMessage("system", _blocks(rest.pop(name))) for name in _SYSTEM if rest.get(name)]
    names = [name for name in _MESSAGES if isinstance(rest.get(name), str | list)]
    names += [name for name, value in rest.items() if _has_roles(value)]
    if names:
        said = rest.pop(names[0])
        found += [_message(item, "user") for item in (said if isinstance(said, list) else [said])]
    return list(_with_results_named(found)), rest


def reply(result: Any) -> list[ChatMessage]:
    match result:
        case {"choices": [{"message": _}, *_] as choices}:
            said = [c.get("message", c) if isinstance(c, dict) else c for c in choices]
        case {"candidates": [{"content": content}]} | {"message": {"role": _} as content}:
            said = [content]
        case {"output": [*said]} if said:
            pass
        case {"role": _, "content": content, "usage": _}:
            said = [{"content": content}]
        case dict():
            said = [{name: value for name, value in result.items() if name != "usage"}]
        case _:
            said = [result]
    return [_message(item, "assistant") for item in said]


def gist(result: Any) -> str:
    """What the model said, and which tools it asked for."""
    blocks = [block for message in reply(result) for block in message.blocks]
    calls = ", ".join(block.label for block in blocks if block.kind == "call")
    said = [block.text for block in blocks if block.kind == "text"]
    return "\n".join([*said, f"Asks for {calls}"] if calls else said)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _with_results_named(messages: list[ChatMessage]) -> Iterator[ChatMessage]:
    """Label each result with the name of its tool, if an earlier message has the call."""
    tools: dict[str, str] = {}
    for message in messages:
        blocks = []
        for block in message.blocks:
            if block.kind == "call" and block.call_id:
                tools[block.call_id] = block.label
            is_named = block.kind == "result" and block.call_id in tools
            blocks.append(replace(block, label=tools[block.call_id]) if is_named else block)
        yield replace(message, blocks=blocks)


def _result(content: Any, call_id: Any, is_error: bool = False) -> ChatBlock:
    id = as_text(call_id)
    return ChatBlock("result", as_text(content), id, id, is_error)


def _has_roles(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(v, dict) and "role" in v for v in value)


def _message(item: Any, role: str) -> ChatMessage:
    match item:
        case {"type": "function_call"}:
            return ChatMessage("assistant", _blocks(item))
        case {"type": "function_call_output"}:
            return ChatMessage("tool", _blocks(item))
        case {"role": "tool", "content": content, "tool_call_id": id} if len(item) == 3:
            return ChatMessage("tool", [_result(content, id)])
        case dict():
            return ChatMessage(as_text(item.get("role", role)), list(_members(item)))
    return ChatMessage(role, _blocks(item))


def _members(message: dict[str, Any]) -> Iterator[ChatBlock]:
    for name, value in message.items():
        if name in (*_BODY, "tool_calls"):
            yield from _blocks(value)
        elif name not in _BOOKKEEPING and value not in (None, "", [], {}):
            yield ChatBlock("data", as_text(value), name)


def _blocks(content: Any) -> list[ChatBlock]:
    items = content if isinstance(content, list) else [content]
    return [
        block for item in items if item not in (None, "") for block in _with_other_members(item)
    ]


def _with_other_members(item: Any) -> Iterator[ChatBlock]:
    yield (block := _block(item))
    if isinstance(item, dict) and block.kind != "data":
        for name, value in item.items():
            if name not in (*_BOOKKEEPING, *_READ[block.kind]) and value not in (None, "", [], {}):
                yield ChatBlock("data", as_text(value), name)


def _block(item: Any) -> ChatBlock:
    match item:
        case str(text) | {"text": str(text)}:
            return ChatBlock("text", text)
        case {"thinking": str(text)}:
            return ChatBlock("thinking", text)
        case (
            {"function": {"name": str(name), "arguments": given}}
            | {"name": str(name), "arguments": given}
            | {"type": "tool_use", "name": str(name), "input": given}
        ):
            id = item.get("call_id") or item.get("id") or ""
            return ChatBlock("call", as_text(given), name, as_text(id))
        case {"tool_use_id": id, "content": given} | {"call_id": id, "output": given}:
            return _result(given, id, bool(item.get("is_error")))
    return ChatBlock("data", as_text(item))
