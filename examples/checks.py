"""Checks on each turn and on the result, and a result that admits what is missing."""

import counterfoil as cf


@cf.model
def translate(word: str) -> str:
    """A scripted model."""
    return {"invoice": "Rechnung", "refund": "Erstattung", "long": "sehr " * 50}.get(word, "")


@cf.agent
def glossary(words: tuple[str, ...] = ("invoice", "counterfoil")) -> cf.Partial:
    found = {word: german for word in words if (german := translate(word))}
    return cf.Partial(found, not_done=[f"No word for {w}" for w in words if w not in found])


@glossary.check_turn
def is_short(turn: cf.Turn) -> bool:
    return len(turn.value) < 100


@glossary.check_result
def is_not_empty(result: dict) -> bool:
    return len(result) > 0
