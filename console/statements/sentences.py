"""Timeline sentences for a match, and the phrases that templates share."""

from django import template

from console.http.pages.values import Value
from console.timeline.sentences import Say, Sentences, if_set
from counterfoil import codec
from ledger.format import facts as f
from ledger.format.facts.statements import DISCREPANCY_WORDS

register = template.Library()
register.filter("discrepancy", lambda why: DISCREPANCY_WORDS.get(why, ""))


@register.filter
def reference(entry: Value | None) -> str:
    """The reference in a difference's entry, if this person may read it."""
    content = entry and entry.part.content
    return str(codec.plain(content)["reference"]) if content else ""


SENTENCES: Sentences = {
    f.StatementMatched: Say(
        "{who} matched {rows} row(s) of a statement with the calls of {tool}.", icon="search"
    ),
    f.DifferencesFound: Say("The statement and the calls of {tool} differ.", "warn", "alert"),
    f.DifferencesExplained: if_set(
        match=Say("A later statement, which {who} matched, cleared differences.", "good", "check"),
        otherwise=Say("{who} explained differences.", icon="person"),
    ),
}
