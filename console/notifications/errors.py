"""The error that mail and webhooks share."""


class Undelivered(Exception):
    """Its message tells an admin why. `final` means that trying again will not help."""

    def __init__(self, reason: str, *, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final
