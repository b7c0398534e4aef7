from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A failure stops work or endangers a promise now. A warning is a risk."""

    level: Literal["ok", "warning", "failed"]
    words: str
    fix: str = ""


ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
failed = partial(Finding, "failed")
