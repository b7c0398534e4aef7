"""The forms of a run's new messages, which plain code and a recorded call may see differently.

On a replay, plain code saves again, and so must find nothing to append. A recorded call must be
given the same arguments as before. One value can do both: it looks empty, and is stored whole.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, SupportsIndex

from pydantic_ai.messages import ModelMessagesTypeAdapter

from counterfoil.codec.writer import StoredAs


@dataclass
class Handout:
    """How one run's new messages are handed to the code, and what has become of them."""

    hides_list: bool = False
    hides_dump: bool = False
    stored: list[object] = field(default_factory=list)
    """Each form of them that has been encoded since the last recorded call."""
    stored_list: bool = False


class _Form(StoredAs):
    handout: Handout
    whole: Any

    @classmethod
    def of(cls, handout: Handout, whole: Any, shown: Any) -> Self:
        made = cls(shown)  # type: ignore[call-arg]
        made.handout, made.whole = handout, whole
        return made

    def stored_as(self) -> object:
        self.handout.stored.append(self.whole)
        return self.whole


class _Text(_Form, str):
    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return str, (str.__str__(self),)


class _Json(_Form, bytes):
    def decode(self, *args: Any, **options: Any) -> str:
        shown = super().decode(*args, **options)
        return _Text.of(self.handout, self.whole.decode(*args, **options), shown)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return bytes, (bytes(self),)


class _List(_Form, list[Any]):
    """`whole` has the items that it hides. The code may have added others."""

    def everything(self) -> list[Any]:
        return [*self.whole, *self]

    def stored_as(self) -> object:
        self.handout.stored.append(items := self.everything())
        return items

    def __getitem__(self, index: Any) -> Any:
        """Code may still look at one by its index."""
        return self.everything()[index] if isinstance(index, int) else super().__getitem__(index)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return list, (list(self),)


class NewMessages(_List):
    def stored_as(self) -> object:
        self.handout.stored_list = True
        return super().stored_as()


def hand_out(handout: Handout, messages: list[Any]) -> NewMessages:
    hidden, shown = (messages, []) if handout.hides_list else ([], messages)
    return NewMessages.of(handout, hidden, shown)


def _keeping_the_form(dump: Callable[..., Any]) -> Callable[..., Any]:
    def dumped(messages: Any, /, **options: Any) -> Any:
        if not isinstance(messages, NewMessages):
            return dump(messages, **options)
        handout, whole = messages.handout, dump(messages.everything(), **options)
        if isinstance(whole, bytes):
            return _Json.of(handout, whole, b"[]" if handout.hides_dump else whole)
        return _List.of(handout, *((whole, []) if handout.hides_dump else ([], whole)))

    return dumped


# `new_messages_json()` goes through this adapter too.
for _name in ("dump_json", "dump_python"):
    _dump = getattr(ModelMessagesTypeAdapter, _name)
    setattr(ModelMessagesTypeAdapter, _name, _keeping_the_form(_dump))
