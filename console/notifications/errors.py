"""The error that every way of sending raises."""


class Undelivered(Exception):
    """The message is the reason, for an admin. `final` says that trying again will not help."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final
