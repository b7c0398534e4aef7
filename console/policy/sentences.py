"""Timeline sentences for the policy and the emergency stop."""

from console.timeline.sentences import Say, Sentences, if_set
from ledger.format import facts as f


def _stopped(what: str) -> Say:
    return Say(f"{{who}} stopped {what}.", "bad", "stop")


SENTENCES: Sentences = {
    f.PolicyApplied: Say("{who} applied version {version} of the policy.", icon="pen"),
    f.StopEngaged: if_set(
        agent=if_set(
            tool=_stopped("{tool} for agent {agent}"), otherwise=_stopped("agent {agent}")
        ),
        tool=_stopped("{tool}"),
        otherwise=_stopped("every tool"),
    ),
    f.StopLifted: Say("{who} lifted a stop.", icon="play"),
}
