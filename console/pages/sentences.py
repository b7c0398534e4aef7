"""How each event reads. A new event type needs one entry in `SENTENCES`, and nothing else.

A sentence may name any of its event's facts, `{who}` for the actor and `{tool}` for its intent's
tool. It holds no payload, so every reader of a timeline gets the same one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.pages import text, times
from ledger.pure import facts as f

Tone = Literal["quiet", "plain", "busy", "good", "warn", "bad"]


@dataclass(frozen=True)
class Say:
    words: str
    tone: Tone = "plain"
    icon: str = "dot"


@dataclass(frozen=True)
class By:
    """A choice by one fact's value. A fact that is not a fixed word counts as True or False."""

    fact: str
    choices: Mapping[Any, "Say | By"]


CAUSES: dict[str | None, str] = {
    "raised": "the tool raised an error",
    "timeout": "the call ran past its deadline",
    "worker_died": "the worker died",
    "worker_failed": "the worker met an error of its own",
    "worker_silent": "the worker went silent",
    "killed": "the task was killed",
    "shutdown": "the worker was shut down",
}
HANDOVERS: dict[str | None, str] = {
    "no_recovery": "the tool has no readback and no idempotency key",
    "key_expired": "its idempotency key no longer covers another attempt",
    "attempts_spent": "it has used all of its attempts",
    "refused": "a later attempt was refused, which says nothing about the earlier one",
    "task_ended": "the task has ended, so it cannot be sent again",
    "inconclusive": "the readback could not tell",
    "silent": "the readback found nothing, but the worker may still send",
}


def _each(fact: str, phrases: Mapping[str | None, str], words: str, tone: Tone, icon: str) -> By:
    return By(fact, {k: Say(words.replace("…", v), tone, icon) for k, v in phrases.items()})


def _either(fact: str, present: Say | By, absent: Say | By) -> By:
    return By(fact, {True: present, False: absent})


_WITNESSES: dict[str | None, str] = {
    "tool": "the tool returned",
    "readback": "the readback found it at the target",
    "person": "a person said so",
}
BLOCKS: dict[str | None, str] = {
    "diverged": "its code no longer does what the ledger recorded",
    "crash_loop": "it keeps crashing its worker",
    "damaged": "its history is damaged",
}
_FAILURES: dict[str | None, str] = {
    "refused": "the tool refused it",
    "attempts_spent": "it used all of its attempts",
    "verdict": "a person said so",
}
_CONFLICTS: dict[str | None, str] = {
    "second_success": "succeeded as well as another, so it may have happened twice",
    "contradicts_verdict": "ended in a way that contradicts what was decided about it",
}
_REFUSALS: dict[str | None, str] = {
    "key_conflict": "its business key belongs to another call",
    "unstorable_value": "its arguments are too large for a person to approve",
}

SENTENCES: dict[type[f.Facts], Say | By] = {
    # A task
    f.TaskCreated: Say("{who} started the task.", icon="play"),
    f.TaskClaimed: Say("{who} took up the task.", "quiet"),
    f.TaskSuspended: Say("{who} let go of the task while it waits.", "quiet"),
    f.TaskReleased: By(
        "why",
        {
            "paused": Say("{who} let go of the paused task.", "quiet"),
            "shutdown": Say("{who} handed the task back, and shut down.", "quiet"),
        },
    ),
    f.LeaseLost: _each("cause", CAUSES, "The task was interrupted: ….", "bad", "bolt"),
    f.TaskWoken: Say("The call that held the business key was settled.", "quiet"),
    f.TaskPaused: Say("{who} paused the task.", "warn", "pause"),
    f.TaskResumed: Say("{who} resumed the task.", icon="play"),
    f.TaskBlocked: _each("why", BLOCKS, "The task was blocked: ….", "bad", "alert"),
    f.TaskCompleted: Say("The task completed.", "good", "check"),
    f.TaskFailed: Say("The task failed.", "bad", "cross"),
    f.TaskKilled: Say("{who} killed the task.", "bad", "stop"),
    # Calls that make no intent
    f.StepCompleted: Say("Step {name} finished in {took_ms} ms.", icon="step"),
    f.StepFailed: _either(
        "retry_at",
        Say("Step {name} failed on try {attempt}, to be retried at {retry_at}.", "warn", "cross"),
        Say("Step {name} failed on try {attempt}, its last.", "bad", "cross"),
    ),
    f.TimerStarted: Say("The agent went to sleep until {until}.", icon="clock"),
    f.CallDeduplicated: Say(
        "{name} was not sent again: the same call had been made, and its result was used.",
        "good",
        "copy",
    ),
    f.CallRefused: _each("code", _REFUSALS, "{name} did not run: ….", "bad", "cross"),
    # An intent
    f.IntentCreated: Say("The agent asked to call {tool}.", icon="pen"),
    f.IntentScheduled: By(
        "next",
        {
            "attempt": Say("An attempt at {tool} was set for {due_at}.", "quiet"),
            "readback": Say("A readback of {tool} was set for {due_at}.", "quiet"),
            "person": _each("why", HANDOVERS, "{tool} was left to a person: ….", "warn", "person"),
        },
    ),
    f.AttemptStarted: Say("{who} began attempt {attempt} at {tool}.", "busy", "send"),
    f.AttemptSucceeded: _each(
        "witness", _WITNESSES, "Attempt {attempt} at {tool} took effect: ….", "good", "check"
    ),
    f.AttemptFailed: Say("Attempt {attempt} at {tool} failed, with no effect.", "warn", "cross"),
    f.AttemptDoubted: _each(
        "cause", CAUSES, "Attempt {attempt} at {tool} fell into doubt: ….", "warn", "question"
    ),
    f.AttemptStopped: _each(
        "cause", CAUSES, "Attempt {attempt} at {tool} is known to have stopped: ….", "plain", "stop"
    ),
    f.ReadbackStarted: Say("{who} asked the target about attempt {attempt} at {tool}.", "quiet"),
    f.ReadbackAnswered: By(
        "answer",
        {
            "found": Say("The readback found {tool} at the target.", "good", "search"),
            "absent": _either(
                "cleared",
                Say("The readback showed that {tool} did not happen.", icon="search"),
                Say(
                    "The readback found no trace of {tool}, which is not yet proof.", icon="search"
                ),
            ),
            "inconclusive": Say("The readback of {tool} could not tell.", "warn", "search"),
        },
    ),
    f.IntentResolved: By(
        "verdict",
        {
            "happened": Say("{who} said that {tool} happened.", icon="person"),
            "retry": Say("{who} said that {tool} did not happen: run it again.", icon="person"),
            "fail": Say("{who} said that {tool} did not happen: fail it.", icon="person"),
        },
    ),
    f.IntentConflicted: _each("kind", _CONFLICTS, "Attempt {attempt} at {tool} ….", "bad", "alert"),
    f.IntentSucceeded: _each("witness", _WITNESSES, "{tool} succeeded: ….", "good", "check"),
    f.IntentFailed: _each("why", _FAILURES, "{tool} failed, with no effect: ….", "bad", "cross"),
    f.IntentRejected: By(
        "why",
        {
            "vote": Say("{tool} will not run: it was rejected.", "bad", "cross"),
            "expired": Say("{tool} will not run: its approval expired.", "bad", "cross"),
        },
    ),
    f.IntentWithdrawn: Say("{tool} will not run: the task has ended.", icon="dash"),
    f.KeyReleased: Say("The business key of {tool} ran out, and can be used again.", "quiet"),
    # An approval
    f.ApprovalRequested: Say("{tool} was held for approval by {quorum}.", "warn", "clock"),
    f.VoteCast: _either(
        "approve",
        Say("{who} approved {tool}.", "good", "person"),
        Say("{who} rejected {tool}.", "bad", "person"),
    ),
    f.ApprovalGranted: Say("The request to approve {tool} was granted.", "quiet"),
    f.ApprovalRejected: Say("The request to approve {tool} was closed as rejected.", "quiet"),
    f.ApprovalExpired: Say("The request to approve {tool} expired.", "warn", "clock"),
    f.ApprovalWithdrawn: Say("The request to approve {tool} was withdrawn.", "quiet"),
    # The system chain
    f.LogCreated: Say("The ledger was created."),
    f.DefinitionPublished: Say("{who} published a version of {kind} {name}."),
    f.AccountCreated: Say("{who} added account {account}.", icon="person"),
    f.PasswordLinkIssued: Say("{who} issued a password link for account {account}."),
    f.RoleGranted: _either(
        "agent",
        Say("{who} gave account {account} the {role} role on agent {agent}."),
        Say("{who} gave account {account} the {role} role on every agent."),
    ),
    f.TokenCreated: Say("{who} made an API token for account {account}."),
}


def choose(facts: f.Facts) -> Say:
    entry = SENTENCES[type(facts)]
    while isinstance(entry, By):
        value = getattr(facts, entry.fact)
        entry = entry.choices[bool(value) if True in entry.choices else value]
    return entry


def write(facts: f.Facts, who: str, tool: str) -> SafeString:
    named = {"tool": tool, **dict(facts)}
    shown = {name: _show(name, value) for name, value in named.items()}
    return format_html(choose(facts).words, who=who, **shown)


def _show(name: str, value: object) -> object:
    if isinstance(value, datetime):
        return times.time_of_day(value)
    if name in ("tool", "name"):
        return format_html('<code class="name">{}</code>', text.prose(value))
    if name == "quorum":
        return "one person" if value == 1 else f"{value} people"
    return value
