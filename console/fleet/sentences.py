"""Timeline sentences for changes of who owns the name of a tool or an agent."""

from console.timeline.sentences import Sentences, each
from ledger.format import facts as f

_WAYS: dict[str | None, str] = {
    "claimed": "brought its owner's code for {kind} {name}",
    "adopted": "gave tool {name} to the agents that already had it",
    "shared": "shared tool {name} and its keys with another agent",
    "handed_over": "handed the name of tool {name} to another owner",
    "released": "freed the name of agent {name} for other code",
    "removed": "removed agent {name}",
    "renamed": "gave tool {name} the keys of its old name",
    "separated": "said that tool {name} is not an old tool renamed",
}

SENTENCES: Sentences = {f.NameAssigned: each("how", _WAYS, "{who} ….", "plain", "pen")}
