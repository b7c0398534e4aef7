"""Timeline sentences for a tool call and its attempts."""

from django import template

from console.timeline.sentences import Say, Sentences, by, each, if_set
from ledger.format import facts as f

CAUSES: dict[str | None, str] = {
    "raised": "the tool raised an error",
    "timeout": "the call ran past its deadline",
    "worker_died": "the worker died",
    "worker_failed": "the worker met an error of its own",
    "worker_silent": "the worker went silent",
    "killed": "the task was killed",
    "shutdown": "the worker was shut down",
    "restore": "it stands for any that the restored database has forgotten",
}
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
    "edit": "an approver's edit no longer passed the tool's check",
}
_CONFLICTS: dict[str | None, str] = {
    "second_success": "succeeded as well as another, so it may have happened twice",
    "contradicts_verdict": "ended in a way that contradicts what was decided about it",
}

# Templates use some of these phrases too.
register = template.Library()
register.filter("cause", lambda why: CAUSES.get(why, ""))
register.filter("handover", lambda why: HANDOVERS.get(why, ""))

SENTENCES: Sentences = {
    f.IntentCreated: if_set(
        undoes=Say("{tool} was asked for, to undo an earlier call.", icon="pen"),
        otherwise=Say("The agent asked to call {tool}.", icon="pen"),
    ),
    f.IntentThrottled: Say("The rate limit of {tool} held it until {until}.", icon="clock"),
    f.IntentAbandoned: Say("The agent stopped waiting for {tool}.", icon="dash"),
    f.IntentUnseen: Say(
        "Task {task} lost sight of {tool}. The same call will get its result, and not be sent.",
        "quiet",
    ),
    f.IntentSeen: Say("Task {task} was given the result of {tool}.", "quiet"),
    f.CompensationStarted: if_set(
        task=Say("Task {task} is being wound up, and began to undo {tool}.", "warn", "stop"),
        otherwise=Say("{tool} is the next effect to be undone.", "quiet"),
    ),
    f.CompensationEnded: if_set(
        undone=Say("{tool} was undone.", "good", "check"),
        otherwise=Say("{tool} could not be undone.", "bad", "alert"),
    ),
    f.IntentScheduled: by(
        "next",
        attempt=Say("An attempt at {tool} was set for {due_at}.", "quiet"),
        readback=Say("A readback of {tool} was set for {due_at}.", "quiet"),
        person=each("why", HANDOVERS, "{tool} was left to a person: ….", "warn", "person"),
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
    f.ReadbackAnswered: by(
        "answer",
        found=Say("The readback found {tool} at the target.", "good", "search"),
        absent=if_set(
            cleared=Say("The readback showed that {tool} did not happen.", icon="search"),
            otherwise=Say(
                "The readback found no trace of {tool}, which is not yet proof.", icon="search"
            ),
        ),
        inconclusive=Say("The readback of {tool} could not tell.", "warn", "search"),
    ),
    f.IntentResolved: by(
        "verdict",
        happened=Say("{who} said that {tool} happened.", icon="person"),
        retry=Say("{who} said that {tool} did not happen: run it again.", icon="person"),
        fail=Say("{who} said that {tool} did not happen: fail it.", icon="person"),
    ),
    f.IntentReversed: Say("{who} said that {tool} was reversed.", "warn", "person"),
    f.IntentConflicted: each("kind", _CONFLICTS, "Attempt {attempt} at {tool} ….", "bad", "alert"),
    f.IntentSucceeded: each("witness", _WITNESSES, "{tool} succeeded: ….", "good", "check"),
    f.IntentFailed: each("why", _FAILURES, "{tool} failed, with no effect: ….", "bad", "cross"),
    f.IntentRejected: by(
        "why",
        vote=Say("{tool} will not run: it was rejected.", "bad", "cross"),
        changes=Say("{tool} will not run: it was sent back for changes.", "warn", "pen"),
        policy=Say("{tool} will not run: the policy denies it.", "bad", "cross"),
        expired=Say("{tool} will not run: its approval expired.", "bad", "cross"),
    ),
    f.IntentWithdrawn: Say("{tool} will not run: the task no longer wants it.", icon="dash"),
    f.KeyReleased: Say("The business key of {tool} ran out, and can be used again.", "quiet"),
    f.IntentVerified: if_set(
        passed=Say("A check of the target confirmed {tool}.", "good", "search"),
        otherwise=Say("A check of the target did not confirm {tool}.", "bad", "alert"),
    ),
    f.IntentAcknowledged: Say("{who} closed the item about {tool} on Attention.", icon="person"),
}
