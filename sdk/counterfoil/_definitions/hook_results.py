"""Reads what hooks and checks answer."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from counterfoil import codec
from counterfoil._results import outcomes
from counterfoil._runtime.loop import complete
from counterfoil._signatures.arguments import NamedCall

log = logging.getLogger("counterfoil")

LONGEST_SUMMARY = 200


def summary(
    hook: NamedCall | None, named: Mapping[str, Any], scrub: Callable[[str], str]
) -> str | None:
    """Run the describe hook. If it fails the call goes on, since approvers see the arguments."""
    try:
        answer = complete(hook(named)) if hook else None
        line = "" if answer is None else " ".join(scrub(str(answer)).split())
    except Exception as error:
        log.warning("A describe hook raised %s, so its call has no summary.", type(error).__name__)
        return None
    return line if len(line) <= LONGEST_SUMMARY else f"{line[: LONGEST_SUMMARY - 1]}…"


def finding(check: Callable[[], Any]) -> str | None:
    """Run a check, and return what is wrong. Only True passes, so a forgotten `return` fails."""
    try:
        answer = complete(check())
    except AssertionError as error:
        return outcomes.raised(error).message or "An assertion in the check failed."
    if isinstance(answer, bool):
        return None if answer else "The check returned False."
    return f"The check returned {codec.describe(answer)}. It must return True or False."
