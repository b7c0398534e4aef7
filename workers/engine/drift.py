"""Lets a recorded reply stand when its prompt has changed, and notes what the change was.

A model call has no effect, and the task has already acted on its reply. So unlike any other call,
it matches its record whatever its arguments are. One edit of a system prompt changes every call of
the task, so each change is noted once, and an execution notes at most one.
"""

from counterfoil import codec
from counterfoil.protocol import Operation, Request, Return, prompts
from ledger.format import facts as f
from ledger.format import packing
from ledger.store.draft import TaskDraft
from workers.engine import steps
from workers.engine.replay import differences
from workers.engine.replay.differences import Change
from workers.engine.replay.history import History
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
