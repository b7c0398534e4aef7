"""Timeline sentences for questions."""

from console.timeline.sentences import Say, Sentences, by
from ledger.format import facts as f

SENTENCES: Sentences = {
    f.QuestionAsked: Say("The agent asked a question.", "warn", "person"),
    f.QuestionEscalated: Say(
        "Nobody had answered, so the question was escalated.", "warn", "clock"
    ),
    f.QuestionAnswered: Say("{who} answered the question.", "good", "person"),
    f.QuestionClosed: by(
        "why",
        expired=Say("The question expired unanswered.", "warn", "clock"),
        withdrawn=Say("The question was withdrawn.", "quiet"),
    ),
}
