"""The rows that the first release wrote, so that its bundles' own can still be checked.

It listed a call in every period that had one of its events, with its state at the time of the
export, and with its values as Python text.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from counterfoil import UnreadableValue
from counterfoil.codec import escape, plain
from ledger.format.bundle import effects
from ledger.format.bundle.chains import QUOTED_BYTES, Chain
from ledger.format.bundle.values import quote

_FIELDS = effects.EffectRow._fields[: effects.EffectRow._fields.index("action") + 1]


def rows(chain: Chain, names: dict[str, str]) -> Iterator[dict[str, Any]]:
    intents = chain.state.intents if chain.state else {}
    for call in (chain.latest(id) for id in intents if id in chain.intents):
        intent, row = call.intent, effects.row(chain, call, names)
        exceptions = {
            "in doubt": intent.status == "in_doubt",
            "settled by hand": any(attempt.witness == "person" for attempt in intent.attempts),
            "conflicting": intent.conflict,
            "failed its check": intent.verification == "failed",
            "erased": chain.has_erased(intent.arguments),
        }
        yield {field: getattr(row, field) for field in _FIELDS} | {
            "arguments": quote(chain, intent.arguments),
            "result": quote(chain, intent.result) or _error(chain, intent.error),
            "verdict_reason": quote(
                chain, call.verdict[1].parts.get("reason") if call.verdict else None
            ),
            "exceptions": [kind for kind, applies in exceptions.items() if applies],
        }


def _error(chain: Chain, commitment: str | None) -> str:
    content = chain.parts.get(commitment or "")
    if isinstance(content, bytes) and len(content) <= QUOTED_BYTES:
        with contextlib.suppress(UnreadableValue):
            match plain(content):
                case {"type": str(kind), "message": str(message)}:
                    return escape(f"{kind}: {message}")
    return quote(chain, commitment)
