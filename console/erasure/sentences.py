"""Timeline sentences for erasure, retention and legal holds."""

from console.timeline.sentences import Say, Sentences, each, if_set
from ledger.format import facts as f

_ERASURES: dict[str | None, str] = {
    "retention": "their retention had ended",
    "request": "it was asked for",
    "inherited": "they came from a task that was erased",
}

SENTENCES: Sentences = {
    f.PartsErased: each("why", _ERASURES, "{who} erased payloads, since ….", "warn", "dash"),
    f.ErasureRequested: if_set(
        task=Say("{who} had {erased} payload(s) of task {task} erased.", "warn", "dash"),
        otherwise=Say("{who} had {erased} payload(s) of a data subject erased.", "warn", "dash"),
    ),
    f.RetentionSet: if_set(
        days=Say("{who} set the retention of {agent} to {days} day(s).", icon="clock"),
        otherwise=Say("{who} set {agent} to keep its payloads for ever.", icon="clock"),
    ),
    f.HoldPlaced: if_set(
        task=Say("{who} placed a legal hold on task {task}.", icon="lock"),
        agent=Say("{who} placed a legal hold on {agent}.", icon="lock"),
        otherwise=Say("{who} placed a legal hold on a data subject.", icon="lock"),
    ),
    f.HoldReleased: Say("{who} released legal hold {hold}."),
}
