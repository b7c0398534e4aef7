"""Timeline sentences for a task, its steps, signals, children, topics and memory."""

from django import template

from console.calls.sentences import CAUSES
from console.timeline.sentences import By, Say, Sentences, by, each, if_set
from ledger.format import facts as f

BLOCKS: dict[str | None, str] = {
    "diverged": "its replay differs from what the ledger recorded",
    "crash_loop": "it keeps crashing its worker",
    "damaged": "its history is damaged",
    "budget": "it has used up a budget, or cannot count what it spends",
    "repeating": "it keeps making the same calls",
    "would_repeat": "its retry seems about to repeat an effect, with other arguments",
    "prompt_changed": "a prompt has changed, and the old reply may not apply to its next effect",
}
_REFUSALS: dict[str | None, str] = {
    "key_conflict": "its business key belongs to another call",
    "unstorable_value": "its arguments are too large for a person to approve",
    "not_executed": "what it would act on could not be looked at",
    "invalid_input": "what it was given was refused",
}
_DUPLICATES: dict[str | None, str] = {
    "key": "the same call had been made, and its result was used",
    "unseen": "this work had made the same call and lost sight of it, so it got that result",
}
_ENDINGS: dict[str | None, str] = {
    "completed": "completed",
    "failed": "failed",
    "cancelled": "was cancelled",
    "killed": "was killed",
}
_REPLY = "Model {name} read {input_tokens} token(s) and wrote {output_tokens}, in {took_ms} ms"

# Templates use some of these phrases too.
register = template.Library()
register.filter("block_reason", lambda why: BLOCKS.get(why, ""))

SENTENCES: Sentences = {
    f.TaskCreated: if_set(
        origin=Say("{who} started the task, {origin}.", icon="play"),
        otherwise=Say("{who} started the task.", icon="play"),
    ),
    f.TaskContinued: Say("The agent saved its state, as continuation {continuation}.", icon="copy"),
    f.TaskClaimed: Say("{who} took up the task.", "quiet"),
    f.TaskSuspended: Say("{who} let go of the task while it waits.", "quiet"),
    f.TaskReleased: by(
        "why",
        paused=Say("{who} let go of the paused task.", "quiet"),
        shutdown=Say("{who} handed the task back, and shut down.", "quiet"),
        unwinding=Say("{who} stopped the agent, for the task to be wound up.", "quiet"),
        blocking_call=Say("{who} let go of the task, to take it up afresh.", "quiet"),
    ),
    f.LeaseLost: each("cause", CAUSES, "The task was interrupted: ….", "bad", "bolt"),
    f.TaskWoken: if_set(
        stop=Say("The emergency stop was lifted.", icon="play"),
        intent=Say("The earlier call for the same action was settled.", "quiet"),
        descendant=Say("One of its descendants had ended.", "quiet"),
        missed=Say("What it waited for was already over, so the watchdog woke it.", "warn"),
        otherwise=Say("The tasks ahead of it had had their turns.", "quiet"),
    ),
    f.TaskSummoned: Say("The task could go on, so its remote process was called for.", "quiet"),
    f.TaskPaused: Say("{who} paused the task.", "warn", "pause"),
    f.TaskResumed: Say("{who} resumed the task.", icon="play"),
    f.TaskBlocked: each("why", BLOCKS, "The task was blocked: ….", "bad", "alert"),
    f.BudgetRaised: Say("{who} raised the budget.", icon="person"),
    f.CaseChanged: if_set(
        due_at=Say("The case was updated. Its stage is due by {due_at}.", icon="pen"),
        otherwise=Say("The case was updated.", icon="pen"),
    ),
    f.TaskUnwinding: by(
        "ending",
        cancelled=Say("{who} cancelled the task.", "warn", "stop"),
        failed=Say("The agent failed, so its effects are to be undone.", "bad", "cross"),
    ),
    f.TaskCancelled: Say("The task ended as cancelled.", icon="stop"),
    f.TaskForked: Say("{who} forked task {fork} from event {seq}.", icon="copy"),
    f.TaskRetried: Say("{who} retried the task, from event {seq}.", icon="play"),
    f.TaskUnseen: Say("Its parent stopped waiting for it.", icon="dash"),
    f.TaskSeen: Say("Its parent took it up again.", "quiet"),
    f.ResultJudged: if_set(
        right=Say("{who} marked the result right.", "good", "person"),
        otherwise=Say("{who} marked the result wrong.", "bad", "person"),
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
            None: if_set(
                cost_nanos=Say(_REPLY + ", at a cost of {cost_nanos}.", icon="speech"),
                output_tokens=Say(_REPLY + ".", icon="speech"),
                otherwise=Say("Model {name} replied in {took_ms} ms.", icon="speech"),
            ),
        },
    ),
    f.StepFailed: if_set(
        retry_at=Say(
            "Step {name} failed on try {attempt}, to be retried at {retry_at}.", "warn", "cross"
        ),
        otherwise=Say("Step {name} failed on try {attempt}, its last.", "bad", "cross"),
    ),
    f.TimerStarted: Say("The agent set a timer for {until}.", icon="clock"),
    f.ServerAwaited: Say(
        "An MCP server could not be reached, and is to be tried again at {retry_at}.",
        "warn",
        "clock",
    ),
    f.TimerFired: Say("A timer of the agent's fired.", "quiet"),
    f.ValueRecorded: Say("The value of {name} was recorded.", "quiet"),
    f.ValueValidated: Say("What the agent was given was validated, and recorded.", "quiet"),
    f.PromptChanged: Say(
        "The prompt of {name} has changed since it was sent. The recorded reply stands.",
        "warn",
        "pen",
    ),
    f.ConversationRecorded: Say("The state of its conversation was recorded.", "quiet"),
    f.ConversationJoined: if_set(
        behind=Say("Task {behind} has an earlier turn in the same conversation.", icon="clock"),
        otherwise=Say("Its turn in the conversation began.", "quiet"),
    ),
    f.ConversationLeft: Say("Its turn in the conversation ended.", "quiet"),
    f.CallInherited: Say(
        "{name} came to what it had at event {source_seq} of the source.", "quiet"
    ),
    f.PatchChecked: if_set(
        active=Say("The agent took the new way at patch {marker}.", icon="step"),
        otherwise=Say("The agent kept to the old way at patch {marker}.", icon="step"),
    ),
    f.CallDeduplicated: each("why", _DUPLICATES, "{name} was not sent again: ….", "good", "copy"),
    f.CallReused: Say(
        "{name} did not run again: it got the answer of the same call at event {first_seq}.",
        "good",
        "copy",
    ),
    f.CallsLost: Say("Part of the agent was cancelled, or its results went unread.", icon="dash"),
    f.CallRefused: each("code", _REFUSALS, "{name} did not run: ….", "bad", "cross"),
    f.NoteRecorded: Say("The agent left a note, which nothing has verified.", icon="pen"),
    f.HookFailed: if_set(
        retry_at=Say(
            "The {hook} hook of {tool} failed, to be retried at {retry_at}.", "warn", "cross"
        ),
        otherwise=Say(
            "The {hook} hook of {tool} failed on try {attempt}, its last.", "bad", "cross"
        ),
    ),
    f.SignalReceived: Say("{who} sent {signal}.", icon="send"),
    f.SignalAwaited: if_set(
        until=Say("The agent began to wait for {signal}, until {until}.", icon="clock"),
        otherwise=Say("The agent began to wait for {signal}.", icon="clock"),
    ),
    f.SignalsTaken: if_set(
        ids=Say("The agent read {signal}.", icon="check"),
        otherwise=Say("The agent looked for {signal}, and none had come.", "quiet"),
    ),
    f.SignalSent: if_set(
        first_task=Say(
            "The agent's {signal} was not sent again: task {first_task} had sent it to task {to}.",
            icon="check",
        ),
        delivered=Say("The agent sent {signal} to task {to}.", icon="send"),
        otherwise=Say("The agent could not send {signal}: task {to} had ended.", "warn", "send"),
    ),
    f.ChildStarted: Say("The agent started {agent} as child task {child}.", icon="play"),
    f.ChildEnded: each("status", _ENDINGS, "Child task {child} ….", "plain", "dot"),
    f.ChildRetried: Say("Child task {child} was retried.", icon="play"),
    f.ChildrenAwaited: Say("The agent began to wait for {count} of its children.", icon="clock"),
    f.ChildrenJoined: Say("The agent got the outcomes of {count} of its children.", icon="check"),
    f.MessagePublished: if_set(
        first_task=Say(
            "The agent's message was not sent again: task {first_task} had sent it to {topic}.",
            icon="check",
        ),
        tasks=Say("The agent published to {topic}, which started {tasks}.", icon="send"),
        otherwise=Say("The agent published to {topic}, which has no subscriber.", "warn", "send"),
    ),
    f.MemoryRead: if_set(
        source=Say(
            "The agent read version {version} of a key in memory, from task {source}.", icon="step"
        ),
        otherwise=Say("The agent read a key in memory that was never written.", icon="step"),
    ),
    f.MemoryWritten: Say("The agent wrote version {version} of a key in memory.", icon="pen"),
}
