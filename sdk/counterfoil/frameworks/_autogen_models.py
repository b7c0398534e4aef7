"""Records the calls of an AutoGen model client."""

import functools
import hashlib
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from autogen_core import Image, models
from autogen_core.models import ChatCompletionClient, CreateResult, LLMMessage

from counterfoil._errors import DefinitionError
from counterfoil.frameworks import _turns
from counterfoil.frameworks._autogen_teams import ending_any_team
from counterfoil.frameworks._guard import BaseGuard
from counterfoil.frameworks._turns import Json


class GuardedClient(ChatCompletionClient):
    def __init__(self, guard: BaseGuard, own: ChatCompletionClient, agent: str) -> None:
        self._own: ChatCompletionClient = own._own if isinstance(own, GuardedClient) else own
        self._guard, self._agent = guard, agent

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        send = functools.partial(self._own.create, messages, **options)
        if _turns.is_sending.get():
            return await send()
        if options.get("tools") and not self._agent:
            raise DefinitionError(
                "guard.model() guards no tools, but the model was offered some, so it was not "
                "called. Pass their assistant to guard.agent()."
            )
        return await self.record(messages, options, send)

    async def record(
        self, messages: Sequence[LLMMessage], options: Json, send: Any
    ) -> CreateResult:
        async def recordable() -> Json:
            made = (await send()).model_copy(deep=True)
            for call in () if isinstance(made.content, str) else made.content:
                call.id = turn.unique_id(call.id)
            model = getattr(self._own, "_create_args", {}).get("model")  # The reply lacks it.
            native = made.model_dump(mode="json")
            return _turns.reply(_assistant_message(made), made.usage, model, native)

        offered = options.get("tools", ())
        tools = [tool["name"] if isinstance(tool, dict) else tool.name for tool in offered]
        prompt = [part for message in messages for part in _messages(message)]
        with ending_any_team():
            turn = self._guard._turn(self._agent, prompt, tools)
            return CreateResult.model_validate(await turn.take_async(recordable))

    async def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult]:
        """Yield the whole reply, once it is recorded."""
        yield await self.create(messages, **options)

    async def close(self) -> None:
        await self._own.close()

    def actual_usage(self) -> models.RequestUsage:
        return self._own.actual_usage()

    def total_usage(self) -> models.RequestUsage:
        return self._own.total_usage()

    def count_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._own.count_tokens(messages, **options)

    def remaining_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._own.remaining_tokens(messages, **options)

    @property
    def capabilities(self) -> Any:
        return self._own.capabilities

    @property
    def model_info(self) -> models.ModelInfo:
        return self._own.model_info


def _messages(message: LLMMessage) -> list[Json]:
    match message:
        case models.SystemMessage():
            return [_turns.message("system", message.content)]
        case models.AssistantMessage():
            return [_assistant_message(message)]
        case models.FunctionExecutionResultMessage():
            return [_turns.result(result.call_id, result.content) for result in message.content]
    if isinstance(message.content, str):
        return [_turns.message("user", message.content)]
    return [_turns.message("user", [_content(item) for item in message.content])]


def _content(item: str | Image) -> Any:
    if isinstance(item, str):
        return item
    return {"image": hashlib.sha256(item.image.tobytes()).hexdigest()}


def _assistant_message(said: models.AssistantMessage | CreateResult) -> Json:
    if isinstance(said.content, str):
        return _turns.message("assistant", said.content)
    calls = [(call.id, call.name, call.arguments) for call in said.content]
    return _turns.message("assistant", said.thought, calls)
