"""The rule for a prompt that has changed since its reply was recorded.

1. The recorded reply stands, however the prompt has changed, and the change is noted. Every other
   call on record is still compared exactly.
2. If the prompt's new text is not written in the agent's code, it may be other data, which the
   reply was not about. A new effect then needs a person, unless all of its words are written in
   the code or are on the task's record.

The client says which words are in its code, in each request's `from_code`. All else is read from
the ledger, so a remote task's requests get the same answers as a worker's.
"""

from counterfoil import codec
from counterfoil.protocol import Operation, Raise, Request, Return, has_effect, prompts
from ledger.format import facts as f
from ledger.format import packing
from ledger.store.draft import TaskDraft, text
from workers.engine import steps
from workers.engine.replay import code_changes, differences
from workers.engine.replay.differences import Change
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import CallSignature, RecordedCall


class UnexplainedEffect(Exception):
    """An effect has a value that may belong with a changed prompt, and not with the old reply."""

    def __init__(self, request: Request, argument: str, model_call: str) -> None:
        self.request, self.argument, self.model_call = request, argument, model_call

    def block(self, draft: TaskDraft) -> None:
        request = self.request
        detail = (
            f"The prompt of call {self.model_call} has changed since the model replied, and the "
            "new text is not in the agent's code. The task would now call "
            f"{CallSignature.of(request)} with a value in {codec.reveal(self.argument)} that is "
            "neither in the code nor on record, so the reply may have been about something else. "
            "Nothing was sent.\n\nThe timeline shows the change. If the reply still applies, "
            "resume the task. To ask the model again, fork the task from before that call. "
            "Data that the code reads in a step stays the same on replay, and never causes this."
        )
        blocked = f.TaskBlocked(why="prompt_changed", address=request.address)
        requested = draft.hide(request.arguments, request.secret)
        draft.add(blocked, detail=text(detail), requested=requested)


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


def is_from_outside(
    history: History, record: RecordedCall, request: Request, code: str | None
) -> bool:
    """Whether the prompt has changed by more than an edit of the code with that fingerprint."""
    was, now = prompts.question(history.part(record.arguments)), prompts.question(request.arguments)
    if was == now:
        return False
    if prompts.words(now) - prompts.words(was) - request.from_code:
        return True
    return code_changes.has_changed(history.task, record, code) is False


def note(history: History, record: RecordedCall, request: Request, draft: TaskDraft) -> None:
    """One edit changes every prompt of the task, so an execution notes only its first change.

    It notes a second if that is the first to come from outside the code.
    """
    task, noted = draft.state.task, history.replay.drifts
    latest = noted.get(task.epoch)
    if latest and latest.from_outside:
        return
    code = code_changes.code_at(task.id, task.seq + 1)
    from_outside = is_from_outside(history, record, request, code)
    if latest and not from_outside:
        return
    found = changes(history, record, request)
    earlier = (facts for facts in noted.values() if facts.from_outside or not from_outside)
    diffs = (codec.plain(history.part(facts.parts["diff"])) for facts in earlier)
    if not any(edits(each) == edits(found) for each in diffs):
        facts = f.PromptChanged(address=record.address, name=record.name, from_outside=from_outside)
        draft.add(facts, ref=record.began, diff=codec.encode(found))


def edits(found: list[Change]) -> frozenset[tuple[str, str]]:
    """What identifies a change. Its path is left out, since that differs from prompt to prompt."""
    return frozenset((change["was"], change["now"]) for change in found)


def check_effect(history: History, request: Request) -> None:
    """Apply the second part of the rule to a call that is not on record."""
    replay = history.replay
    if not (replay.outside_change and has_effect(request)) or history.current().task.unwinding:
        return
    if request.address == replay.held_effect:
        return
    noted_at, model_call = replay.outside_change
    known = _known_words(history, noted_at, request.from_code)
    for name, value in codec.plain(request.arguments).items():
        if prompts.words(value) - known:
            raise UnexplainedEffect(request, name, model_call)


def _known_words(history: History, noted_at: int, from_code: frozenset[str]) -> set[str]:
    """The words of the code, the task's input, and its calls' arguments and results.

    After the change, a call's arguments may already hold the other data. So they do not count, and
    nor does the result of a step or an operation that was given an unknown word.
    """
    replay = history.replay
    known = {*from_code, *prompts.words([codec.plain(history.saved().state), str(history.task)])}
    for address, marker in replay.markers.items():
        if isinstance(marker, f.ValueValidated):
            known |= _words_of_answer(history, address)
    for record in sorted(replay.records.values(), key=lambda record: record.began):
        given = prompts.words(list(codec.plain(history.part(record.arguments)).values()))
        if record.began < noted_at:
            known |= given
        elif not (given <= known or record.kind == "tool" or type(record.facts) is f.ModelReplied):
            continue
        known |= _words_of_answer(history, record.address)
    return known


def _words_of_answer(history: History, address: str) -> set[str]:
    if (answer := history.answer(address)) is None:
        return set()
    said = [answer.type, answer.message] if isinstance(answer, Raise) else codec.plain(answer.value)
    return prompts.words([said, answer.edited and codec.plain(answer.edited)])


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
