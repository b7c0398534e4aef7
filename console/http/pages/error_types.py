"""Takes the names of error classes out of the sentences that Counterfoil itself writes.

"Step charge failed with ConnectError: no route" is what an agent's code and the API receive, and
what the ledger holds for ever. So it is reworded only here, for a page, which shows "Step charge
failed: no route" and then tells the type quietly. An error's own message is never changed.
"""

import re

_TYPE = r"(?P<type>[A-Za-z_][\w.$]*(?<!\.))"
_AS_IN_CODE = rf"{_TYPE}\((?P<arguments>.{{0,500}}?)\)"  # Such as KeyError('total').

# Each sentence, and how it reads without its type. One sentence may quote several others.
_SENTENCES = {
    rf"(Step \S+|hook of \S+|The connection) failed with {_TYPE}(?=:|\.(\s|$))": r"\1 failed",
    rf"(Child task \S+) is failed\. {_TYPE}:": r"\1 failed:",
    rf"(did not undo it|could not be built|did not get through|saved state)\. {_TYPE}:": r"\1:",
    rf"The check raised {_TYPE}:": "The check itself broke:",
    rf"raised {_TYPE} before making this call": "failed before making this call",
    rf"(loads a conversation, and) now raised {_TYPE}\.": r"\1 that now fails.",
    rf"Its answer is no tool result \({_TYPE}\)": "Its answer is no tool result",
    rf"It met {_TYPE}\. The watchdog": "It met an unexpected error. The watchdog",
    rf"(made from its arguments) \({_AS_IN_CODE}\)\.": r"\1 (\g<arguments>).",
    rf"(Cannot \w+ the value.{{0,500}}?) raised {_AS_IN_CODE}\.": r"\1 failed (\g<arguments>).",
}
_PATTERNS = [(re.compile(sentence), plain) for sentence, plain in _SENTENCES.items()]


def set_apart(sentence: str) -> tuple[str, list[str]]:
    """Return the sentence without the types that it names, and those types in their order."""
    words, types = sentence, []
    for pattern, plain in _PATTERNS:
        types += [found["type"] for found in pattern.finditer(words)]
        words = pattern.sub(plain, words)
    if types and words.rstrip().endswith(":"):  # The last error had no message.
        words = f"{words.rstrip().removesuffix(':')}."
    return words, sorted(types, key=sentence.find)
