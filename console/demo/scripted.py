"""Scripts that stand in for a language model. Their token counts are made up from the length."""

import json
from typing import Any

ADDITIONS = {
    "how long": "The money reaches your account within five working days.",
    "contact": "If it has not, write to help@example.org with your ticket number.",
}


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
