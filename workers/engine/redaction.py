"""Keeps the secret arguments of tools out of the prompts and replies that repeat them."""

from collections.abc import Mapping

from counterfoil.protocol import Described, Raised, Request, Returned, StepCall
from ledger.format.tool_secrets import SecretFinder


def finder(
    call: Request, stored: Mapping[str, bytes], outcome: Returned | Described | Raised | None = None
) -> SecretFinder:
    """It knows the secrets in this call and its outcome. `stored` has the task's earlier parts.

    The reply is read before the prompt is stored, since the prompt may be where the secret is from.
    """
    if not isinstance(call, StepCall):
        return SecretFinder(())
    found = SecretFinder(call.tool_secrets)
    if call.model:
        found.recall(stored)
    found.read(call.arguments)
    if isinstance(outcome, Returned):
        found.read(outcome.value)
    return found
