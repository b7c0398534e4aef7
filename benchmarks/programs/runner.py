"""Runs the programs as a runner's child does, in place of `engine`. It needs a loaded Django.

The child's own code takes each task and makes its calls through the API's real routes. Its requests
go straight to the WSGI application, so that they see this process's clock and settings.
"""

import functools
from collections.abc import Callable
from uuid import UUID, uuid4

import httpx
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver
from pydantic import BaseModel

from counterfoil._definitions.decorators import agents, tools
from counterfoil._remote.connection import Connection
from counterfoil.protocol import messages
from counterfoil.protocol import runners as r
from counterfoil.serve._host import RunnerHost
from counterfoil.serve._jobs import JobLoop
from counterfoil.supervision.code import DefinitionSummary, ImportedCode
from counterfoil.supervision.outcome_boxes import OutcomeWatch
from counterfoil.supervision.slot import UNKNOWN_TASK, JobSlot
from ledger.access import accounts, tokens
from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from workers.engine.running import session
from workers.remote import jobs

URL = "http://127.0.0.1"


@functools.cache
def _client() -> httpx.Client:
    settings.RATE_LIMIT = 0
    return httpx.Client(transport=httpx.WSGITransport(get_wsgi_application()))


def publish() -> str:
    """Publish the programs' agents under a new service account, and return its token."""
    token = tokens.add_token(COMMAND_LINE, accounts.add(COMMAND_LINE, "runner", ["service"]))
    host = RunnerHost(URL, token, [], 1)
    host._for_publishing = Connection(URL, token, 0, _client())
    code = ImportedCode()
    for summaries, definitions in ((code.agents, agents), (code.tools, tools)):
        summaries.update((name, DefinitionSummary(each)) for name, each in definitions.items())
    host.publish(code)
    return token


def preload() -> None:
    """Do once, before forking, what each wave's first request would do."""
    _client()
    get_resolver().url_patterns  # noqa: B018
    for model in (*vars(messages).values(), *vars(r).values()):
        if isinstance(model, type) and BaseModel in model.__mro__[1:]:
            model.model_rebuild()
    for definition in (*agents.values(), *tools.values()):
        definition.version, definition.origin, getattr(definition, "fingerprint", None)


def run_each(token: str, begin: Callable[[UUID], Callable[[], bool]]) -> None:
    """See `engine.run_each`."""
    taken: list[UUID] = []

    class Slot(JobSlot):
        may_stop: Callable[[], bool] | None = None

        def begin(
            self, task: UUID, readback: UUID | None = None, holder: UUID | None = None
        ) -> None:
            self.may_stop = None
            if task != UNKNOWN_TASK:
                self.row = Task.objects.only("seq", "lineage").get(id=task)
                taken.append(task)
                self.may_stop = begin(self.row.lineage[0] if self.row.lineage else task)

        @property
        def stopping(self) -> bool:
            if not (self.may_stop and self.may_stop()):
                return False
            return Task.objects.filter(id=self.row.id, seq__gt=self.row.seq).exists()

    session.LONGEST_NAP = 0
    jobs.set_aside.tasks = lambda: taken
    connection = Connection(URL, token, 0, _client(), retry_faults=False)
    loop = JobLoop(connection, str(uuid4()), Slot("runner", OutcomeWatch()))
    while loop.run_next():
        pass
