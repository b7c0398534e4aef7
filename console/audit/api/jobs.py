"""Exports and checks of the whole ledger, which a watchdog carries out."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, Parameters
from console.http.api.outputs import Download, Output, created
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiViewSet
from console.tasks.api.history import Damage
from ledger import jobs, models
from ledger.errors import not_found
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
    def from_job(cls, job: models.Job, **more: Any) -> Self:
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


class DownloadQuery(Parameters):
    file: str = store.BUNDLE
    """bundle.zip, report.html, effects.csv, effects.jsonl, earlier.csv or earlier.jsonl."""


class ExportViewSet(ApiViewSet):
    @extend_schema("start_export", responses=Export)
    def create(self, request: Request, body: NewExport) -> Response:
        """Ask for an audit bundle

        With no field, it is of everything that the account audits.
        """
        job = jobs.start_export(self.actor, body.since, body.until, body.agents or (), body.task)
        return created(request, _export(job), f"{request.path}/{job.id}")

    @extend_schema("list_exports", responses=Page[Export])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List exports, newest first"""
        found = self.paginate_queryset(jobs.exports(self.actor))
        return self.get_paginated_response(map(_export, found))

    @extend_schema("get_export", responses=Export)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get an export's progress or files"""
        return Response(_export(jobs.export(self.actor, id)))

    @extend_schema("download_export", responses=Download.RESPONSES)
    @action(detail=True)
    def download(self, request: Request, id: UUID, query: DownloadQuery) -> Download:
        """Download a file of a finished export"""
        size, content = jobs.download(self.actor, id, query.file)
        return Download(f"{str(id)[:8]}-{query.file}", size, content)


class CheckViewSet(ApiViewSet):
    @extend_schema("start_check", responses=Job)
    def create(self, request: Request) -> Response:
        """Have a watchdog check the whole ledger"""
        job = jobs.start_check(self.actor)
        return created(request, Job.from_job(job), f"{request.path}/{job.id}")

    @extend_schema("list_checks", responses=Page[Job])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List the checks of the ledger, newest first"""
        found = self.paginate_queryset(jobs.checks(self.actor))
        return self.get_paginated_response(map(Job.from_job, found))

    @extend_schema("get_check", responses=Job)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a check's progress or findings"""
        if job := jobs.checks(self.actor).filter(id=id).first():
            return Response(Job.from_job(job))
        raise not_found("check", id)


def _export(job: models.Job) -> Export:
    asked, files = jobs.asked(job), job.outcome.get("files", {})
    scope = {"since": asked.start, "until": asked.end, "agents": asked.agents, "task": asked.task}
    return Export.from_job(job, **scope, files=files)
