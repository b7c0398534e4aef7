"""Scripts that stand in for a language model. Their token counts are made up from the length."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

ADDITIONS = {
    "how long": "The money reaches your account within five working days.",
    "contact": "If it has not, write to help@example.org with your ticket number.",
}
# Only a clause that is a plain instruction counts, so "It was 3 days late" names no amount.
_INSTRUCTION = re.compile(
    r"(?:^(?=\S+$)|(?:^|[.,;:!]\s+)(?:please )?(?:refund|pay|make it) )(?:only )?"
    r"(half|[0-9]{1,9}(?:[.,][0-9]{1,2})?)(?: only| instead)?(?:[.,;!]\s|[.!]?$)"
)


def amount_in(comment: str, proposed: Decimal) -> Decimal | None:
    """Return the one amount that a comment such as "Refund 120" or "Pay half" asks for."""
    match _INSTRUCTION.findall(comment.strip().lower()):
        case [wanted]:
            return round(proposed / 2 if wanted == "half" else Decimal(wanted.replace(",", ".")), 2)
    return None


def next_supplier(comment: str, last: str, quotes: Mapping[str, Decimal]) -> str:
    """Return another supplier that the comment names, or else the cheapest of the others."""
    others = [supplier for supplier in quotes if supplier != last]
    named = [supplier for supplier in others if re.search(rf"\b{supplier}\b", comment.lower())]
    return min(named or others, key=quotes.__getitem__)


def revision(text: str, comment: str) -> str:
    known = (line for words, line in ADDITIONS.items() if words in comment.lower())
    return f"{text}\n\n{next(known, f'[A scripted model cannot act on this: {comment}]')}"


def completion(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the next reply, in the shape of OpenAI's chat completions."""
    ticket = json.loads(messages[1]["content"])["ticket"]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    if not results:
        reply = _calling("I will look at the order first.", "look_up_order", ticket=ticket)
    elif len(results) == 1:
        problem = results[0]["problem"]
        text = f"We are sorry: your order was {problem}. Reply here if you would like a refund."
        words = f"The order was {problem}, so I will say so."
        reply = _calling(words, "notify", ticket=ticket, text=text)
    else:
        reply = {"role": "assistant", "content": "I told the customer, and offered a refund."}
    read, written = len(json.dumps(messages)) // 4, len(json.dumps(reply)) // 4
    usage = {"prompt_tokens": read, "completion_tokens": written}
    return {"model": "scripted", "choices": [{"message": reply}], "usage": usage}


def _calling(words: str, name: str, **arguments: str) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{name}", "type": "function", "function": function}
    return {"role": "assistant", "content": words, "tool_calls": [call]}
