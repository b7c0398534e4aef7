"""A streamed reply of Pydantic AI's, which ends only once it has been recorded, and its tokens."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as pa
from pydantic_ai.agent.abstract import AgentRunEvents
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters
from pydantic_ai.result import AgentStream, StreamedRunResult, StreamedRunResultSync

from counterfoil.frameworks import _tokens
from counterfoil.frameworks._patches import wraps_method
from counterfoil.frameworks._turns import RecordedReply


class RecordedStream(CompletedStreamedResponse):
    """`events` are the provider's, and then the recorded reply, which `read` rebuilds."""

    def __init__(
        self,
        events: AsyncGenerator[Any],
        read: Callable[[Any], pa.ModelResponse],
        model: Model,
        parameters: ModelRequestParameters,
    ) -> None:
        empty = pa.ModelResponse([], model_name=model.model_name, provider_name=model.system)
        super().__init__(empty, model_request_parameters=parameters)
        self._source, self._read = events, read

    def __aiter__(self) -> AsyncIterator[pa.ModelResponseStreamEvent]:
        if self._event_iterator is None:
            self._event_iterator = self._events()
        return self._event_iterator

    async def _events(self) -> AsyncIterator[pa.ModelResponseStreamEvent]:
        is_live = False
        async for event in self._source:
            if not isinstance(event, RecordedReply):
                is_live = True
                yield self._seen(event)
                continue
            reply = self._read(event.native)
            if not is_live:  # On replay each part comes whole.
                whole = CompletedStreamedResponse(
                    reply,
                    model_request_parameters=self.model_request_parameters,
                    replay_events=True,
                )
                async for each in whole:
                    yield self._seen(each)
            self.response, self.state, self._finished = reply, reply.state, True

    def _seen(self, event: pa.ModelResponseStreamEvent) -> pa.ModelResponseStreamEvent:
        self._parts_manager.apply_event(event)
        if isinstance(event, pa.FinalResultEvent):
            self.final_result_event = event
        return event

    def get(self) -> pa.ModelResponse:
        if self._finished:
            return super().get()
        parts = self._parts_manager.get_parts()
        return replace(
            self.response, parts=parts, state="interrupted" if self.cancelled else "incomplete"
        )

    async def close_stream(self) -> None:
        if not getattr(self._source, "ag_running", False):
            await self._source.aclose()


def _is_token(event: object) -> bool:
    return isinstance(event, pa.PartStartEvent | pa.PartDeltaEvent)


@wraps_method(AgentStream, "__aiter__")
@wraps_method(AgentRunEvents, "__aiter__")
def _events(events: Any, stream: Any) -> Any:
    return _tokens.watched(events(stream), _is_token)


def _pieces(stream: Any, *args: Any, **options: Any) -> Any:
    return _tokens.watched(stream(*args, **options))


for _kind in (AgentStream, StreamedRunResult, StreamedRunResultSync):
    for _name in ("stream_text", "stream_output", "stream_response"):
        wraps_method(_kind, _name)(_pieces)
