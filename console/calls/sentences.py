"""An intent and its attempts."""

from console.tasks.sentences.lifecycle import CAUSES
from console.timeline.grammar import By, Say, Sentences, each, either
from ledger.format import facts as f

HANDOVERS: dict[str | None, str] = {
    "no_recovery": "the tool has no readback and no idempotency key",
    "key_expired": "its idempotency key no longer covers another attempt",
    "attempts_spent": "it has used all of its attempts",
    "refused": "a later attempt was refused, which says nothing about the earlier one",
    "task_ended": "the task has ended or is being wound up, so it cannot be sent again",
    "abandoned": "the agent no longer waits for it, so it cannot be sent again",
    "inconclusive": "the readback could not tell",
    "silent": "the readback found nothing, but the worker may still send",
    "policy": "the policy no longer lets it be sent again",
    "approval_expired": "its approval is too old to cover another attempt",
}
_WITNESSES: dict[str | None, str] = {
    "tool": "the tool returned",
    "readback": "the readback found it at the target",
    "person": "a person said so",
}
_FAILURES: dict[str | None, str] = {
    "refused": "the tool refused it",
    "attempts_spent": "it used all of its attempts",
    "verdict": "a person said so",
    "before": "what it would act on could not be looked at",
}
_CONFLICTS: dict[str | None, str] = {
    "second_success": "succeeded as well as another, so it may have happened twice",
    "contradicts_verdict": "ended in a way that contradicts what was decided about it",
}

SENTENCES: Sentences = {
    f.IntentCreated: either(
        "undoes",
        Say("{tool} was asked for, to undo an earlier call.", icon="pen"),
        Say("The agent asked to call {tool}.", icon="pen"),
    ),
    f.IntentThrottled: Say("The rate limit of {tool} held it until {until}.", icon="clock"),
    f.IntentAbandoned: Say("The agent stopped waiting for {tool}.", icon="dash"),
    f.IntentUnseen: Say(
        "Task {task} lost sight of {tool}. The same call will get its result, and not be sent.",
        "quiet",
    ),
    f.IntentSeen: Say("Task {task} was given the result of {tool}.", "quiet"),
    f.CompensationStarted: either(
        "task",
        Say("Task {task} is being wound up, and began to undo {tool}.", "warn", "stop"),
        Say("{tool} is the next effect to be undone.", "quiet"),
    ),
    f.CompensationEnded: either(
        "undone",
        Say("{tool} was undone.", "good", "check"),
        Say("{tool} could not be undone.", "bad", "alert"),
    ),
    f.IntentScheduled: By(
        "next",
        {
            "attempt": Say("An attempt at {tool} was set for {due_at}.", "quiet"),
            "readback": Say("A readback of {tool} was set for {due_at}.", "quiet"),
            "person": each("why", HANDOVERS, "{tool} was left to a person: ….", "warn", "person"),
        },
    ),
    f.AttemptStarted: Say("{who} began attempt {attempt} at {tool}.", "busy", "send"),
    f.AttemptSucceeded: each(
        "witness", _WITNESSES, "Attempt {attempt} at {tool} took effect: ….", "good", "check"
    ),
    f.AttemptFailed: Say("Attempt {attempt} at {tool} failed, with no effect.", "warn", "cross"),
    f.AttemptDoubted: each(
        "cause", CAUSES, "Attempt {attempt} at {tool} fell into doubt: ….", "warn", "question"
    ),
    f.AttemptStopped: each(
        "cause", CAUSES, "Attempt {attempt} at {tool} is known to have stopped: ….", "plain", "stop"
    ),
    f.ReadbackRequested: Say("{who} asked for {tool} to be checked again.", icon="search"),
    f.ReadbackStarted: Say("{who} asked the target about attempt {attempt} at {tool}.", "quiet"),
    f.ReadbackAnswered: By(
        "answer",
        {
            "found": Say("The readback found {tool} at the target.", "good", "search"),
            "absent": either(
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
    f.IntentConflicted: each("kind", _CONFLICTS, "Attempt {attempt} at {tool} ….", "bad", "alert"),
    f.IntentSucceeded: each("witness", _WITNESSES, "{tool} succeeded: ….", "good", "check"),
    f.IntentFailed: each("why", _FAILURES, "{tool} failed, with no effect: ….", "bad", "cross"),
    f.IntentRejected: By(
        "why",
        {
            "vote": Say("{tool} will not run: it was rejected.", "bad", "cross"),
            "changes": Say("{tool} will not run: it was sent back for changes.", "warn", "pen"),
            "policy": Say("{tool} will not run: the policy denies it.", "bad", "cross"),
            "expired": Say("{tool} will not run: its approval expired.", "bad", "cross"),
        },
    ),
    f.IntentWithdrawn: Say("{tool} will not run: the task no longer wants it.", icon="dash"),
    f.KeyReleased: Say("The business key of {tool} ran out, and can be used again.", "quiet"),
    f.IntentVerified: either(
        "passed",
        Say("A check of the target confirmed {tool}.", "good", "search"),
        Say("A check of the target did not confirm {tool}.", "bad", "alert"),
    ),
    f.IntentAcknowledged: Say("{who} closed the item about {tool} on Attention.", icon="person"),
}
