"""Commands that bring the ledger and a provider's books into agreement."""

from uuid import UUID

from ledger.access.actors import COMMAND_LINE
from workers import actions


def reverse(call: UUID, reason: str) -> None:
    actions.reverse(COMMAND_LINE, call, reason)
    print(f"Call {call} is marked as reversed. If it had a business key, that is free again.")
