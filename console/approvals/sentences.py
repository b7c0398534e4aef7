"""Timeline sentences for approval requests, and for the edits and rulings that renew them."""

from console.timeline.sentences import By, Say, Sentences, by, each, if_set
from ledger.format import facts as f

VOIDS: dict[str | None, str] = {
    "edit": "an approver edited the call",
    "before": "the state that it showed has changed",
    "policy": "the policy has become stricter",
    "restore": "the ledger was restored from a backup",
}


def _vote(how: str) -> Say | By:
    return if_set(
        approve=Say(f"{{who}} approved {{tool}}{how}.", "good", "person"),
        changes=Say(f"{{who}} requested changes to {{tool}}{how}.", "warn", "person"),
        otherwise=Say(f"{{who}} rejected {{tool}}{how}.", "bad", "person"),
    )


SENTENCES: Sentences = {
    f.ApprovalRequested: Say("{tool} was held for approval by {quorum}.", "warn", "clock"),
    f.VoteCast: if_set(signature=_vote(", and signed with a passkey"), otherwise=_vote("")),
    f.ApprovalGranted: Say("The request to approve {tool} was granted.", "quiet"),
    f.ApprovalRejected: Say("The request to approve {tool} was closed as rejected.", "quiet"),
    f.ApprovalReturned: Say("The request to approve {tool} was sent back.", "quiet"),
    f.ApprovalExpired: Say("The request to approve {tool} expired.", "warn", "clock"),
    f.ApprovalWithdrawn: Say("The request to approve {tool} was withdrawn.", "quiet"),
    f.ApprovalAdvanced: Say("The request to approve {tool} moved to stage {stage}.", icon="step"),
    f.ApprovalEscalated: Say(
        "The request to approve {tool} went to {groups} too.", "warn", "clock"
    ),
    f.ApprovalVoided: each(
        "why", VOIDS, "The request to approve {tool} is void: ….", "plain", "dash"
    ),
    f.DecisionRefused: Say(
        "{who} was not allowed to {decision} request {approval}.", "warn", "lock"
    ),
    f.EditProposed: Say("{who} edited {tool}.", "warn", "pen"),
    f.EditRefused: Say("The edit of {tool} was refused, so the call is as it was.", "bad", "cross"),
    f.IntentRevised: by(
        "why",
        edit=Say("Revision {revision} of {tool} has the edited arguments.", icon="pen"),
        before=Say("Revision {revision} of {tool} shows the state as it is now.", icon="pen"),
    ),
    f.IntentRuled: Say(
        "{tool} was put to the policy again, which had become stricter.", "warn", "lock"
    ),
}
