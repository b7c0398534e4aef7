"""Test agents in the test's own process, through the real engine. See docs/testing.md.

Importing this costs nothing. The first `Bench` loads the server and starts a throwaway database.
"""

from counterfoil.testing._bench import Bench
from counterfoil.testing._crashes import crash_everywhere
from counterfoil.testing._task import Task
from counterfoil.testing._views import Case, Question, Refused, Request, Unavailable

__all__ = [
    "Bench",
    "Case",
    "Question",
    "Refused",
    "Request",
    "Task",
    "Unavailable",
    "crash_everywhere",
]
