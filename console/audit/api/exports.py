"""Audit bundles, which a watchdog writes in the background."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api import lists
from console.http.api.inputs import Body, Parameters
from console.http.api.lists import Page
from console.http.api.outputs import Created, Download, Output, absolute
from console.tasks.api.events import Damage
from ledger import jobs, models
from ledger.access.actors import Actor
from ledger.exports import store
from ledger.models.audit import JobStatus


class Job(Output):
    """`succeeded` means that it ran to its end. `findings` says whether it met damage.

    An export is `erased` if its files held payloads that were erased since.
    """

    id: UUID
    status: JobStatus
    progress: float
    """From 0 to 1."""
    actor: str
    created_at: datetime
    ended_at: datetime | None
    error: str | None
    events: int | None
    findings: int | None
    damage: list[Damage]
    """The first of the findings."""

    @classmethod
    def showing(cls, job: models.Job, **more: Any) -> Self:
        blank: dict[str, Any] = {"error": None, "events": None, "findings": None, "damage": []}
        return cls.model_validate(vars(job) | blank | job.outcome | more)


class Export(Job):
    since: datetime | None
    until: datetime | None
    agents: list[str] | None
    task: UUID | None
    files: dict[str, int]
    """Each file that can be downloaded, with its size. They are kept for 7 days."""


class NewExport(Body):
    since: str | None = Field(None, max_length=100)
    """A day in UTC, or a time with its offset."""
    until: str | None = Field(None, max_length=100)
    """The last day in UTC, or the time just after the period."""
    agents: list[str] | None = Field(None, min_length=1)
    """Null for every agent."""
    task: UUID | None = Field(None, strict=False)


class File(Parameters):
    file: str = store.BUNDLE
    """bundle.zip, report.html, effects.csv or effects.jsonl."""


def start_export(request: HttpRequest, actor: Actor, body: NewExport) -> Created[Export]:
    """Ask for an audit bundle

    With no field, it is of everything that the account audits.
    """
    job = jobs.start_export(actor, body.since, body.until, body.agents or (), body.task)
    return Created(_present(job), absolute(request, f"{request.path}/{job.id}"))


def list_exports(request: HttpRequest, actor: Actor, query: lists.Paging) -> Page[Export]:
    """List exports, newest first"""
    found, next = lists.page(request, jobs.exports(actor), query)
    return Page[Export](results=list(map(_present, found)), next=next)


def get_export(actor: Actor, id: UUID) -> Export:
    """Get an export's progress or files"""
    return _present(jobs.export(actor, id))


def download_export(actor: Actor, id: UUID, query: File) -> Download:
    """Download a file of a finished export"""
    return Download(f"{str(id)[:8]}-{query.file}", *jobs.download(actor, id, query.file))


def _present(job: models.Job) -> Export:
    asked, files = jobs.asked(job), job.outcome.get("files", {})
    scope = {"since": asked.start, "until": asked.end, "agents": asked.agents, "task": asked.task}
    return Export.showing(job, **scope, files=files)
