"""A task's own life, and its calls that make no intent."""

from console.timeline.grammar import By, Say, Sentences, each, either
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
BLOCKS: dict[str | None, str] = {
    "diverged": "its replay differs from what the ledger recorded",
    "crash_loop": "it keeps crashing its worker",
    "damaged": "its history is damaged",
    "budget": "it has used up a budget, or cannot count what it spends",
    "repeating": "it keeps making the same calls",
    "would_repeat": "its retry seems about to repeat an effect, with other arguments",
}
_REFUSALS: dict[str | None, str] = {
    "key_conflict": "its business key belongs to another call",
    "unstorable_value": "its arguments are too large for a person to approve",
    "not_executed": "what it would act on could not be looked at",
    "invalid_input": "what it was given was refused",
}
_TWINS: dict[str | None, str] = {
    "key": "the same call had been made, and its result was used",
    "unseen": "this work had made the same call and lost sight of it, so it got that result",
}
_REPLY = "Model {name} read {input_tokens} tokens and wrote {output_tokens}, in {took_ms} ms"

SENTENCES: Sentences = {
    f.TaskCreated: either(
        "origin",
        Say("{who} started the task, {origin}.", icon="play"),
        Say("{who} started the task.", icon="play"),
    ),
    f.TaskContinued: Say("The agent saved its state, as continuation {continuation}.", icon="copy"),
    f.TaskClaimed: Say("{who} took up the task.", "quiet"),
    f.TaskSuspended: Say("{who} let go of the task while it waits.", "quiet"),
    f.TaskReleased: By(
        "why",
        {
            "paused": Say("{who} let go of the paused task.", "quiet"),
            "shutdown": Say("{who} handed the task back, and shut down.", "quiet"),
            "unwinding": Say("{who} stopped the agent, for the task to be wound up.", "quiet"),
            "blocking_call": Say("{who} let go of the task, to take it up afresh.", "quiet"),
        },
    ),
    f.LeaseLost: each("cause", CAUSES, "The task was interrupted: ….", "bad", "bolt"),
    f.TaskWoken: either(
        "stop",
        Say("The emergency stop was lifted.", icon="play"),
        either(
            "intent",
            Say("The earlier call for the same action was settled.", "quiet"),
            either(
                "descendant",
                Say("One of its descendants had ended.", "quiet"),
                either(
                    "missed",
                    Say("What it waited for was already over, so the watchdog woke it.", "warn"),
                    Say("The earlier messages with its key had been dealt with.", "quiet"),
                ),
            ),
        ),
    ),
    f.TaskSummoned: Say("The task could go on, so its remote process was called for.", "quiet"),
    f.TaskPaused: Say("{who} paused the task.", "warn", "pause"),
    f.TaskResumed: Say("{who} resumed the task.", icon="play"),
    f.TaskBlocked: each("why", BLOCKS, "The task was blocked: ….", "bad", "alert"),
    f.BudgetRaised: Say("{who} raised the budget.", icon="person"),
    f.CaseChanged: either(
        "due_at",
        Say("The case was updated. Its stage is due by {due_at}.", icon="pen"),
        Say("The case was updated.", icon="pen"),
    ),
    f.TaskUnwinding: By(
        "ending",
        {
            "cancelled": Say("{who} cancelled the task.", "warn", "stop"),
            "failed": Say("The agent failed, so its effects are to be undone.", "bad", "cross"),
        },
    ),
    f.TaskCancelled: Say("The task ended as cancelled.", icon="stop"),
    f.TaskForked: Say("{who} forked task {fork} from event {seq}.", icon="copy"),
    f.TaskRetried: Say("{who} retried the task, from event {seq}.", icon="play"),
    f.TaskUnseen: Say("Its parent stopped waiting for it.", icon="dash"),
    f.TaskSeen: Say("Its parent took it up again.", "quiet"),
    f.ResultJudged: either(
        "right",
        Say("{who} marked the result right.", "good", "person"),
        Say("{who} marked the result wrong.", "bad", "person"),
    ),
    f.TaskCompleted: Say("The task completed.", "good", "check"),
    f.TaskFailed: Say("The task failed.", "bad", "cross"),
    f.TaskKilled: Say("{who} killed the task.", "bad", "stop"),
    f.StepCompleted: Say("Step {name} finished in {took_ms} ms.", icon="step"),
    f.ModelReplied: By(
        "uncounted",
        {
            "price": Say(_REPLY + ". It has no price, so its cost is not counted.", icon="speech"),
            "usage": Say(
                "Model {name} replied in {took_ms} ms. Its usage is unknown, and is not counted.",
                icon="speech",
            ),
            None: either(
                "cost_nanos",
                Say(_REPLY + ", at a cost of {cost_nanos}.", icon="speech"),
                either(
                    "output_tokens",
                    Say(_REPLY + ".", icon="speech"),
                    Say("Model {name} replied in {took_ms} ms.", icon="speech"),
                ),
            ),
        },
    ),
    f.StepFailed: either(
        "retry_at",
        Say("Step {name} failed on try {attempt}, to be retried at {retry_at}.", "warn", "cross"),
        Say("Step {name} failed on try {attempt}, its last.", "bad", "cross"),
    ),
    f.TimerStarted: Say("The agent set a timer for {until}.", icon="clock"),
    f.TimerFired: Say("A timer of the agent's fired.", "quiet"),
    f.ValueRecorded: Say("The value of {name} was recorded.", "quiet"),
    f.ValueValidated: Say("What the agent was given was validated, and recorded.", "quiet"),
    f.CallInherited: Say(
        "{name} came to what it had at event {source_seq} of the source.", "quiet"
    ),
    f.PatchChecked: either(
        "active",
        Say("The agent took the new way at patch {marker}.", icon="step"),
        Say("The agent kept to the old way at patch {marker}.", icon="step"),
    ),
    f.CallDeduplicated: each("why", _TWINS, "{name} was not sent again: ….", "good", "copy"),
    f.CallReused: Say(
        "{name} did not run again: it got the answer of the same call at event {first_seq}.",
        "good",
        "copy",
    ),
    f.CallsLost: Say("Part of the agent was cancelled, or its results went unread.", icon="dash"),
    f.CallRefused: each("code", _REFUSALS, "{name} did not run: ….", "bad", "cross"),
    f.NoteRecorded: Say("The agent left a note, which nothing has verified.", icon="pen"),
    f.HookFailed: either(
        "retry_at",
        Say("The {hook} hook of {tool} failed, to be retried at {retry_at}.", "warn", "cross"),
        Say("The {hook} hook of {tool} failed on try {attempt}, its last.", "bad", "cross"),
    ),
}
