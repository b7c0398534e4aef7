"""The API's shapes for the policy's ruling on a call. Calls and approvals show them too."""

from console.http.api.outputs import Output
from counterfoil.protocol.messages import published_as
from ledger.format import facts as f


class Ruling(Output):
    policy: int
    """The version of the policy. Version 0 is the empty one."""
    effect: f.Effect
    ground: f.Ground
    rule: str | None
    """Null unless the ground is a rule of the policy's."""


@published_as("Stage")
class ApprovalStage(Output):
    """So many approvers from these groups, or from anywhere if it names none."""

    quorum: int
    groups: list[str]
    escalate_after: float | None
    escalate_to: list[str]


class Gate(Output):
    """What it takes to approve a call: each stage in order, and each person once in all."""

    stages: list[ApprovalStage]
    expires: float | None
    editor_counts: bool
    signed: bool
    """Whether each vote needs the voter's passkey."""
