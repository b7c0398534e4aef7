"""A number with its noun, for messages, pages and reports."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 event" or "2,000 events". Give `plural` if adding an "s" does not make it."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"
