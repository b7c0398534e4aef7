"""Tells the backend which words of a call are written in the agent's code.

The backend needs that once a prompt has changed, to tell a new wording from other data. See
`workers.engine.drift`. Only a replayed model call can have a changed prompt, so until there has
been one, nothing is done here.
"""

from dataclasses import replace

from counterfoil import codec
from counterfoil._runtime.scheduler import Scheduler
from counterfoil._source import vocabulary
from counterfoil.protocol import Request, StepCall, has_effect, prompts


class Provenance:
    """One execution's. `module` is the one that has the agent's code."""

    def __init__(self, scheduler: Scheduler, module: str) -> None:
        self._scheduler, self._module = scheduler, module
        self.has_replayed_a_model = False
        self._used: set[str] = set()
        """The code's words that calls have had since then. An effect may use their results."""
        self._vouched: dict[str, set[str]] = {}

    def vouch_for(self, request: Request, plain: object) -> None:
        """Say that a guard made this part of the call's arguments from recorded replies."""
        if self.has_replayed_a_model and has_effect(request):
            self._vouched.setdefault(request.address, set()).update(prompts.words(plain))

    def marked(self, request: Request) -> Request:
        """Return the request, with its `from_code`."""
        if isinstance(request, StepCall) and request.model:
            if not self._scheduler.is_behind():
                return request
            self.has_replayed_a_model = True
            return replace(request, from_code=vocabulary.of_module(self._module))
        if not self.has_replayed_a_model or "+" in request.address:
            return request
        given = prompts.words(codec.plain(request.arguments))
        self._used |= given & vocabulary.of_module(self._module)
        self._used |= given & vocabulary.numbers_of_callers()
        if not has_effect(request):
            return request
        vouched = self._vouched.pop(request.address, set())
        return replace(request, from_code=frozenset(self._used | vouched))
