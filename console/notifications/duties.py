from collections.abc import Callable


def for_watchdog() -> dict[str, Callable[[], None]]:
    return {}
