"""Timeline sentences for the policy and the emergency stop."""

from console.timeline.sentences import By, Say, Sentences, each, if_set
from ledger.format import facts as f

_WOULD_HAVE: dict[str | None, str] = {
    "allow": "allowed {tool}",
    "ask": "asked for approval of {tool}",
    "deny": "denied {tool}",
    "stop": "stopped {tool}",
}


def _observed(subject: str) -> Say | By:
    return if_set(
        changes=each("effect", _WOULD_HAVE, f"{subject} It would have ….", "plain", "search"),
        otherwise=Say(f"{subject} It would have changed nothing for {{tool}}.", "quiet"),
    )


def _stopped(what: str) -> Say:
    return Say(f"{{who}} stopped {what}.", "bad", "stop")


SENTENCES: Sentences = {
    f.PolicyApplied: Say("{who} applied version {version} of the policy.", icon="pen"),
    f.IntentObserved: if_set(
        rule=_observed("Rule \u201c{rule}\u201d is only observing."),
        otherwise=_observed("The list of tools is only observing."),
    ),
    f.StopEngaged: if_set(
        agent=if_set(
            tool=_stopped("{tool} for agent {agent}"), otherwise=_stopped("agent {agent}")
        ),
        tool=_stopped("{tool}"),
        otherwise=_stopped("every tool"),
    ),
    f.StopLifted: Say("{who} lifted a stop.", icon="play"),
}
