"""What a client, and the model behind it, is told of tools and calls.

Anything short of success is a result with `isError` and text alone. That is the one form which
every client accepts whatever the tool's output schema, and which reaches the model.
"""

import json
from collections.abc import Callable
from typing import Any

from django.urls import reverse

from counterfoil import ResultNotStored, codec
from counterfoil.protocol import Raise, Return
from ledger.format import facts as f
from ledger.format.upstreams import UpstreamState
from workers.gateway import listing
from workers.gateway.calls import REPEAT, Call
from workers.gateway.progress import Progress
from workers.names import catalog

Result = dict[str, Any]

_ADVICE = (
    "Calls to this server go through Counterfoil, and some wait for a person's approval. If a call "
    "is answered as pending or in doubt, or its answer is lost, make the same call again with the "
    "same arguments to learn its outcome. That never does it twice. Do not try another way."
)
_ASK_AGAIN = (
    "Do not try to do this another way, or with other arguments. To learn the outcome, make this "
    "same call again later, with the same arguments. That will not do it twice."
)
_REPEAT_SCHEMA = {
    "type": "string",
    "description": "Leave this out, unless an earlier answer gave you a value for it and you mean "
    "to do the very same thing a second time.",
}
_REFUSALS = {
    "rejected": "It was not approved. Do not try to do it another way. The reason:",
    "changes_requested": "An approver asks for changes. You may call again with those:",
}


def instructions(upstream: UpstreamState | None) -> str:
    return "\n\n".join(filter(None, [listing.instructions(upstream), _ADVICE]))


def tools(upstream: UpstreamState, *, is_modern: bool) -> list[dict[str, Any]]:
    listed = []
    for state in upstream.tools.values():
        if not state.offered:
            continue
        definition = catalog.document_of(state.version)
        tool = dict(definition["mcp"])
        if state.is_read != state.hint:
            tool["annotations"] = tool.get("annotations", {}) | {"readOnlyHint": state.is_read}
        if not state.is_read:
            properties = tool["inputSchema"].get("properties", {}) | {REPEAT: _REPEAT_SCHEMA}
            tool["inputSchema"] = tool["inputSchema"] | {"properties": properties}
        # Clients raise on a result that misses this schema, as that of a readback would.
        is_allowed = is_modern or definition["result"].get("type") == "object"
        if definition["settings"]["readback"] or not is_allowed:
            tool.pop("outputSchema", None)
        listed.append(tool)
    return listed


def refusal(why: str) -> Result:
    """For a call that was turned away before it had a task."""
    return _error(f"NOT DONE. {why}") | {"_meta": {"counterfoil/status": "not_done"}}


def kind(progress: Progress, *, joined: bool) -> f.GatewayAnswer:
    if progress.is_settled:
        return "repeat" if joined and progress.told_at else "outcome"
    return "in_doubt" if progress.stage == "in_doubt" else "pending"


def result(call: Call, progress: Progress, absolute: Callable[[str], str]) -> Result:
    """`absolute` makes a link of a path."""
    url, status, joined = absolute(_path(progress)), "pending", call.joined
    if progress.stage == "in_doubt":
        answer, status = _in_doubt(progress, url), "in_doubt"
    elif not progress.is_settled:
        answer = _error(f"PENDING: this is NOT done yet. {_wait(progress)} {url}\n{_ASK_AGAIN}")
    elif progress.stage == "not_done":
        answer, status = _not_done(progress, joined=joined), "not_done"
    elif call.outdated:
        answer, status = _done_earlier(progress), "done_earlier"
    else:
        is_repeat = progress.had_key or (joined and progress.told_at is not None)
        answer, status = _done(progress, joined=joined), "repeated" if is_repeat else "done"
    about = {"status": status, "call": str(progress.task), "url": url}
    return answer | {"_meta": {f"counterfoil/{key}": value for key, value in about.items()}}


def _path(progress: Progress) -> str:
    intent = progress.intent
    if intent and intent.status == "awaiting_approval" and intent.approval:
        return reverse("approval", args=[intent.approval])
    if intent and intent.status == "in_doubt":
        return reverse("intent", args=[intent.id])
    return reverse("task", args=[progress.task])


def _wait(progress: Progress) -> str:
    task, intent = progress.state.task, progress.intent
    if progress.stage == "running":
        return "It is still queued or running. Follow it at"
    if intent and intent.status == "awaiting_approval":
        return "A person must approve it first, and it runs once they do. Give the user this link:"
    if task.waiting_for == "key":
        return "It waits for an earlier call that may already have done it. Follow it at"
    return "An operator has stopped it for now, and it runs once they let it. Follow it at"


def _in_doubt(progress: Progress, url: str) -> Result:
    intent = progress.intent
    who = "A person must check" if intent and intent.next == "person" else "It is being checked"
    error = progress.last_error() or "The worker stopped before it had an answer."
    return _error(
        f"IN DOUBT: this call was sent, and may or may not have had its effect.\n{error}\n"
        f"{who}: {url}\n{_ASK_AGAIN}"
    )


def _not_done(progress: Progress, *, joined: bool) -> Result:
    outcome = progress.outcome()
    assert isinstance(outcome, Raise)
    words = " ".join(filter(None, ["NOT DONE.", _REFUSALS.get(outcome.code), outcome.message]))
    if joined and progress.told_at and progress.was_rejected_by_a_person:
        words += f"\nNobody was asked again. {_on_purpose(progress, 'ask again')}"
    return _error(words)


def _done(progress: Progress, *, joined: bool) -> Result:
    outcome, notes = progress.outcome(), []
    if isinstance(outcome, Return):
        answer = _as_result(outcome)
    else:
        # With no result to fit the tool's output schema, only an error gets through a client.
        why = outcome.message if outcome.code == ResultNotStored.code else ""
        answer = _error(f"DONE, but its result cannot be given. Do not do it again. {why}".strip())
    if outcome.edited:
        sent = json.dumps(codec.plain(outcome.edited), ensure_ascii=False)
        notes.append(f"An approver changed the arguments. The call was made with: {sent}")
    attempts = progress.intent.attempts_in("succeeded") if progress.intent else []
    if attempts and attempts[0].witness != "tool":
        notes.append("The server's own answer was lost. This is what a later check found.")
    if progress.had_key:
        notes.append("Nothing was done again. This may be done only once, and it already had been.")
    elif joined and progress.is_effect:
        notes.append(
            "This is the result of your earlier, identical call. It ran once, and nothing was done "
            f"again. {_on_purpose(progress, 'do it a second time')}"
        )
    elif joined:
        notes.append(f"This was read at {progress.settled_at:%Y-%m-%d %H:%M:%S} UTC.")
    # Notes come last, since programs often take the first block for the tool's data.
    blocks = [_text(f"[Counterfoil] {note}") for note in notes]
    return answer | {"content": [*answer.get("content", ()), *blocks]}


def _done_earlier(progress: Progress) -> Result:
    """This is an error, since some clients show a model only the structured part of a success."""
    first = _done(progress, joined=False)
    blocks = first["content"]
    if "structuredContent" in first and not blocks:
        blocks = [_text(json.dumps(first["structuredContent"], ensure_ascii=False, default=float))]
    words = (
        "DONE EARLIER, and NOT again now. Your earlier, identical call succeeded at "
        f"{progress.settled_at:%Y-%m-%d %H:%M:%S} UTC, and things may have changed since. If you "
        "only wanted its outcome, you need do nothing more: its result follows. "
        f"{_on_purpose(progress, 'do it a second time')}"
    )
    return {"content": [_text(words), *blocks], "isError": True}


def _as_result(outcome: Return) -> Result:
    if not outcome.typed_by_person:
        stored: Result = codec.decode(outcome.value)
        return stored
    typed = codec.decode(outcome.value)
    if isinstance(typed, str | None):
        return {"content": [_text(typed or "Done.")]}
    text = json.dumps(typed, ensure_ascii=False, default=float)
    return {"content": [_text(text)], "structuredContent": typed}


def _on_purpose(progress: Progress, what: str) -> str:
    return f'To {what} on purpose, add the argument "{REPEAT}": "{progress.task}".'


def _text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


def _error(words: str) -> Result:
    return {"content": [_text(words)], "isError": True}
