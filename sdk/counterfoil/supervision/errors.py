"""The error with which a command or a runner says that it cannot start."""


class StartupError(Exception):
    """The program cannot start. The message is the whole explanation, written for a person."""
