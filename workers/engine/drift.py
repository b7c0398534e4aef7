"""Lets a recorded reply stand when its prompt has changed, and notes what the change was.

A model call has no effect, and the task has already acted on its reply. So unlike any other call,
it matches its record whatever its arguments are. One edit of a system prompt changes every call of
the task, so each change is noted once, and an execution notes at most one.

A prompt also changes when the code reads other data than before, outside a step. The reply is then
about something else, so `check_effect` lets no effect go to what only the new prompt names.
"""

import re
from collections.abc import Iterator, Mapping

from counterfoil import codec
from counterfoil.protocol import Operation, Request, Return, ToolCall, prompts
from ledger.format import facts as f
from ledger.format import packing
from ledger.store.draft import TaskDraft
from workers.engine import steps
from workers.engine.replay import differences
from workers.engine.replay.differences import Change
from workers.engine.replay.history import History
from workers.engine.replay.matching import Diverged
from workers.engine.replay.recorded_calls import RecordedCall


def changes(history: History, record: RecordedCall, request: Request) -> list[Change]:
    """How the request's prompt differs from the recorded one. Secrets are withheld in both."""
    scratch = TaskDraft(history.current(), "replay")  # It is never committed.
    scratch.secrets = history.secrets
    finder = steps.secret_finder(request, history.stored)

    def public(prompt: bytes) -> object:
        hidden = scratch.withhold(scratch.hide_found(scratch.hide(prompt, request.secret), finder))
        return codec.plain(packing.unpack(hidden, scratch.contents, secrets=False))

    now = public(request.arguments)
    return differences.in_prompt(public(history.part(record.arguments, secrets=False)), now)


def note(history: History, record: RecordedCall, request: Request, draft: TaskDraft) -> None:
    noted = history.replay.drifts
    if draft.state.task.epoch in noted:
        return
    found = changes(history, record, request)
    earlier = (codec.plain(history.part(facts.parts["diff"])) for facts in noted.values())
    if not any(edits(each) == edits(found) for each in earlier):
        changed = f.PromptChanged(address=record.address, name=record.name)
        draft.add(changed, ref=record.began, diff=codec.encode(found))


def edits(found: list[Change]) -> frozenset[tuple[str, str]]:
    """What identifies a change. Its path is left out, since that differs from prompt to prompt."""
    return frozenset((change["was"], change["now"]) for change in found)


def check_effect(history: History, request: Request, changed: Mapping[str, bytes]) -> None:
    """Block a new effect that has a value which is in a changed prompt, and nowhere on record.

    `changed` has the new prompts by address. A remote task's request knows of none, since earlier
    requests brought them, so the noted changes are read too.
    """
    replay, sends = history.replay, request.name in ("spawn", "publish", "signal")
    if not (replay.drifts and (isinstance(request, ToolCall) or sends)):
        return
    new = [(address, codec.plain(prompt)) for address, prompt in changed.items()]
    for facts in replay.drifts.values():
        diff = codec.plain(history.part(facts.parts["diff"]))
        new.append((facts.address, [change["now"] for change in diff]))
    arguments = codec.plain(request.arguments)
    for address, prompt in new:
        if (record := replay.records.get(address)) is None:
            continue
        now, was = _text(prompt), _text(codec.plain(history.part(record.arguments)))
        for name, argument in arguments.items():
            added = (v for v in _values(argument) if _has(now, v) and not _has(was, v))
            if any(not _is_on_record(history, value) for value in added):
                raise Diverged(
                    address,
                    record,
                    f"cannot use its result. It would call {request.name} with a value in "
                    f"{name} that the prompt has now, but did not have when the model replied. "
                    "Read that value in a step. To ask the model again, fork the task from "
                    "before this call.",
                )


def _is_on_record(history: History, value: str) -> bool:
    """Whether the task's input, a result or an earlier effect has this value."""

    def stored() -> Iterator[bytes]:
        yield history.saved().state
        for address, record in history.replay.records.items():
            if isinstance(answer := history.answer(address), Return):
                yield answer.value
            if record.kind == "tool":
                yield history.part(record.arguments)

    return any(_has(_text(codec.plain(each)), value) for each in stored())


def _values(plain: object) -> Iterator[str]:
    """The texts and numbers in some JSON."""
    if isinstance(plain, dict | list):
        for item in plain.values() if isinstance(plain, dict) else plain:
            yield from _values(item)
    elif plain is not None and not isinstance(plain, bool) and str(plain).strip():
        yield str(plain)


def _text(plain: object) -> str:
    return "\n".join(_values(plain))


def _has(text: str, value: str) -> bool:
    """Whether the value is there whole, so that order 12 is not found in order 123."""
    whole = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
    return value in text and re.search(whole, text) is not None


def model_calls(history: History, request: Request) -> Return | None:
    """Answer a guard that asks which model calls the code must make again. Nothing is recorded."""
    if not (isinstance(request, Operation) and request.name == "model_calls"):
        return None
    wants_prompts, found = codec.plain(request.options)["prompts"], {}
    for address in history.replay.required():
        record = history.replay.records[address]
        if record.may_be_model_call and record.name == "model":
            summary = prompts.summary(history.part(record.arguments)) if wants_prompts else None
            found[address] = summary and summary | {"epoch": record.epoch}
    return Return(codec.encode(found))
