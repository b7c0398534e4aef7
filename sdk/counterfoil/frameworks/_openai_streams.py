"""Turns a model's stream into a reply that can be recorded, and a recorded reply into a stream."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from agents import ModelBehaviorError, ModelResponse, usage
from agents.models import _response_terminal
from openai.types import responses


async def collect(events: AsyncIterator[Any], emit: Callable[[Any], None]) -> ModelResponse:
    """Pass the events on. A stream that fails raises here, so that the call is tried again."""
    items, response = [], None
    async for event in events:
        kind = getattr(event, "type", "")
        if kind in ("response.failed", "response.incomplete"):
            raise _response_terminal.response_terminal_failure_error(kind, event.response)
        if kind in ("error", "response.error"):
            raise _response_terminal.response_error_event_failure_error(kind, event)
        if isinstance(event, responses.ResponseOutputItemDoneEvent):
            items.append(event.item)
        if isinstance(event, responses.ResponseCompletedEvent):
            response = event.response
        emit(event)
    if response is None:
        raise ModelBehaviorError("The model's stream ended before its reply was complete.")
    used = usage._response_usage_to_usage(response.usage) if response.usage else usage.Usage(1)
    request_id = getattr(response, "_request_id", None)
    return ModelResponse(response.output or items, used, response.id, request_id)


def completed(reply: ModelResponse, live: Any) -> responses.ResponseCompletedEvent:
    """The event that the runner acts on. `live` is the provider's own, unless this is a replay."""
    if live:
        response = live.response.model_copy(update={"output": reply.output})
        return responses.ResponseCompletedEvent.model_construct(
            **dict(live) | {"response": response}
        )
    names = "input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details"
    counts = {name: getattr(reply.usage, name) for name in (*names, "total_tokens")}
    known: Any = {"id": reply.response_id, "object": "response", "status": "completed"}
    response = responses.Response.model_construct(**known)
    response.output, response.usage = (
        reply.output,
        responses.ResponseUsage.model_construct(**counts),
    )
    return responses.ResponseCompletedEvent.model_construct(
        type="response.completed", response=response, sequence_number=0
    )


def whole_texts(reply: ModelResponse) -> Iterator[responses.ResponseTextDeltaEvent]:
    """Each text as one delta, so that code which joins the deltas gets the same on replay."""
    for index, item in enumerate(reply.output):
        parts = item.content if isinstance(item, responses.ResponseOutputMessage) else []
        for number, part in enumerate(parts):
            if isinstance(part, responses.ResponseOutputText):
                yield responses.ResponseTextDeltaEvent.model_construct(
                    type="response.output_text.delta",
                    delta=part.text,
                    item_id=item.id or "",
                    output_index=index,
                    content_index=number,
                    logprobs=[],
                    sequence_number=0,
                )
