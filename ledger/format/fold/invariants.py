"""How the fold refuses an event."""


class Impossible(Exception):
    """The event would break a promise."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Impossible(otherwise)
