"""The system chain: the policy, the emergency stop and webhooks."""

from console.timeline.grammar import Say, Sentences, either
from ledger.format import facts as f


def _stopped(what: str) -> Say:
    return Say(f"{{who}} stopped {what}.", "bad", "stop")


SENTENCES: Sentences = {
    f.PolicyApplied: Say("{who} applied version {version} of the policy.", icon="pen"),
    f.StopEngaged: either(
        "agent",
        either("tool", _stopped("{tool} for agent {agent}"), _stopped("agent {agent}")),
        either("tool", _stopped("{tool}"), _stopped("every tool")),
    ),
    f.StopLifted: Say("{who} lifted a stop.", icon="play"),
    f.DecisionRefused: Say(
        "{who} was not allowed to {decision} request {approval}.", "warn", "lock"
    ),
    f.WebhookAdded: Say("{who} added webhook {webhook}.", icon="send"),
    f.WebhookChanged: Say("{who} changed webhook {webhook}.", icon="pen"),
    f.WebhookRekeyed: Say("{who} gave webhook {webhook} a new secret.", icon="lock"),
    f.WebhookRemoved: Say("{who} removed webhook {webhook}.", icon="dash"),
}
