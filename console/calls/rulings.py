"""What the policy said of a call, as the routes of calls, approvals and policy all show it."""

from console.http.api.outputs import Output
from ledger.format import facts as f


class Ruling(Output):
    policy: int
    """The version of the policy. Version 0 is the empty one."""
    effect: f.Effect
    ground: f.Ground
    rule: str | None
    """Null unless the ground is a rule of the policy's."""


class Stage(Output):
    """So many approvers from these groups, or from anywhere if it names none."""

    quorum: int
    groups: list[str]
    escalate_after: float | None
    escalate_to: list[str]


class Gate(Output):
    """What it takes to approve a call: each stage in order, and each person once in all."""

    stages: list[Stage]
    expires: float | None
    editor_counts: bool
