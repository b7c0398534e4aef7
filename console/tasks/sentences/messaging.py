"""Signals, children, topics, memory and questions."""

from console.timeline.grammar import By, Say, Sentences, each, either
from ledger.format import facts as f

_ENDINGS: dict[str | None, str] = {
    "completed": "completed",
    "failed": "failed",
    "cancelled": "was cancelled",
    "killed": "was killed",
}

SENTENCES: Sentences = {
    f.SignalReceived: Say("{who} sent {signal}.", icon="send"),
    f.SignalAwaited: either(
        "until",
        Say("The agent began to wait for {signal}, until {until}.", icon="clock"),
        Say("The agent began to wait for {signal}.", icon="clock"),
    ),
    f.SignalsTaken: either(
        "ids",
        Say("The agent read {signal}.", icon="check"),
        Say("The agent looked for {signal}, and none had come.", "quiet"),
    ),
    f.SignalSent: either(
        "first_task",
        Say(
            "The agent's {signal} was not sent again: task {first_task} had sent it to task {to}.",
            icon="check",
        ),
        either(
            "delivered",
            Say("The agent sent {signal} to task {to}.", icon="send"),
            Say("The agent could not send {signal}: task {to} had ended.", "warn", "send"),
        ),
    ),
    f.ChildStarted: Say("The agent started {agent} as child task {child}.", icon="play"),
    f.ChildEnded: each("status", _ENDINGS, "Child task {child} ….", "plain", "dot"),
    f.ChildRetried: Say("Child task {child} was retried.", icon="play"),
    f.ChildrenAwaited: Say("The agent began to wait for {count} of its children.", icon="clock"),
    f.ChildrenJoined: Say("The agent got the outcomes of {count} of its children.", icon="check"),
    f.MessagePublished: either(
        "first_task",
        Say(
            "The agent's message was not sent again: task {first_task} had sent it to {topic}.",
            icon="check",
        ),
        either(
            "tasks",
            Say("The agent published to {topic}, which started {tasks}.", icon="send"),
            Say("The agent published to {topic}, which has no subscriber.", "warn", "send"),
        ),
    ),
    f.MemoryRead: either(
        "source",
        Say(
            "The agent read version {version} of a key in memory, from task {source}.", icon="step"
        ),
        Say("The agent read a key in memory that was never written.", icon="step"),
    ),
    f.MemoryWritten: Say("The agent wrote version {version} of a key in memory.", icon="pen"),
    f.QuestionAsked: Say("The agent asked a question.", "warn", "person"),
    f.QuestionEscalated: Say(
        "Nobody had answered, so the question was escalated.", "warn", "clock"
    ),
    f.QuestionAnswered: Say("{who} answered the question.", "good", "person"),
    f.QuestionClosed: By(
        "why",
        {
            "expired": Say("The question expired unanswered.", "warn", "clock"),
            "withdrawn": Say("The question was withdrawn.", "quiet"),
        },
    ),
}
