"""Timeline sentences for claims, notes and closings of Attention items."""

from console.timeline.sentences import Say, Sentences
from ledger.format import facts as f

SENTENCES: Sentences = {
    f.ItemClaimed: Say("{who} claimed an item on Attention ({kind}).", "quiet"),
    f.ItemReleased: Say("{who} gave up the claim to an item on Attention ({kind}).", "quiet"),
    f.ItemNoted: Say("{who} added a note to an item on Attention ({kind}).", icon="pen"),
    f.TaskAcknowledged: Say("{who} closed the task's item on Attention.", icon="person"),
}
