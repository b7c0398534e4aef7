"""Background jobs for exports and ledger checks: queueing, running and downloading them."""

import contextlib
import tempfile
import threading
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from django import db
from django.db import transaction
from django.db.models import QuerySet

from ledger import verify
from ledger.access.actors import EVERY_AGENT, Actor, May
from ledger.errors import Conflict, Invalid, Refusal, not_found
from ledger.exports import requests, store, writing
from ledger.format import facts as f
from ledger.format.bundle.archive import UnreadableBundle
from ledger.format.events import SYSTEM, Damaged
from ledger.format.findings import Findings, Progress
from ledger.format.records import replace
from ledger.models import Chunk, Event, Job
from ledger.sealing import alarms
from ledger.store import clock, writer
from ledger.store.database import lock
from ledger.store.queries.exports import any_match

KINDS = EXPORT, CHECK = "export", "check"
KEPT_FOR = timedelta(days=7)
MOST_WAITING = 5
_FINDINGS_KEPT = 50


@transaction.atomic
def start_export(
    actor: Actor,
    start: str | None = None,
    end: str | None = None,
    agents: Collection[str] = (),
    task: UUID | None = None,
) -> Job:
    """Queue an export, or return the actor's identical one if that is still under way."""
    wanted = requests.prepare(actor, start, end, agents, task)
    lock(f"exports of {actor.id}")
    under_way = list(Job.objects.filter(kind=EXPORT, actor=actor.id, ended_at=None))
    for job in under_way:
        if replace(asked(job), export=wanted.export) == wanted:
            return job
    if len(under_way) >= MOST_WAITING:
        message = f"You have {MOST_WAITING} exports under way. Wait for one of them to finish."
        raise Conflict("too_many_exports", message)
    header = requests.record(actor, wanted).header
    return Job.objects.create(
        id=wanted.export, kind=EXPORT, actor=actor.id, seq=header.seq, created_at=header.at
    )


def exports(actor: Actor) -> QuerySet[Job]:
    """The actor's own exports, or everyone's for an auditor of every agent."""
    if not actor.agents(May.AUDIT):
        actor.require(May.AUDIT)
    found = Job.objects.filter(kind=EXPORT)
    return found if actor.may(May.AUDIT) else found.filter(actor=actor.id)


def export(actor: Actor, id: UUID) -> Job:
    if job := exports(actor).filter(id=id).first():
        return job
    raise not_found("export", id)


def asked(job: Job) -> f.ExportRequested:
    facts = requests.recorded(job.seq or 0).facts
    if not (isinstance(facts, f.ExportRequested) and facts.export == job.id):
        raise Damaged(SYSTEM, job.seq, "table", f"it is not the request for export {job.id}")
    return facts


def exports_holding(chains: Collection[UUID]) -> list[UUID]:
    """The stored and the running exports that may have payloads of these chains."""
    found = []
    jobs = Job.objects.filter(kind=EXPORT, status__in=("running", "succeeded"))
    for job in jobs if chains else ():
        try:
            if any_match(requests.scope_of(asked(job)), chains):
                found.append(job.id)
        except Damaged:
            found.append(job.id)
    return found


@transaction.atomic
def withdraw_exports(chains: Collection[UUID]) -> None:
    """Delete stored exports that hold these chains' payloads, and restart running ones."""
    jobs = Job.objects.filter(id__in=exports_holding(chains))
    jobs.filter(status="running").update(status="queued", tries=0, progress=0)
    jobs.filter(status="succeeded").update(status="erased", outcome={})
    Chunk.objects.filter(job__in=jobs).delete()


def download(actor: Actor, id: UUID, name: str) -> tuple[int, Iterator[bytes]]:
    """Return the file's size and content, if the actor still has the roles that it needs."""
    facts = asked(job := export(actor, id))
    for agent in (facts.agents or ()) if facts.limited else [EVERY_AGENT]:
        actor.require(May.AUDIT, agent)
    if name not in store.FILES:
        raise Invalid("unknown_file", f"An export has these files: {', '.join(store.FILES)}.")
    if job.status != "succeeded":
        raise Conflict("not_ready", f"This export has no files: its status is {job.status}.")
    if name not in job.outcome["files"]:
        raise Invalid("unknown_file", f"This export is from before there was {name}. Export again.")
    writer.record(actor.id, f.ExportDownloaded(export=id, file=name))
    return job.outcome["files"][name], store.read(id, name)


def checks(actor: Actor) -> QuerySet[Job]:
    actor.require(May.INSPECT)
    return Job.objects.filter(kind=CHECK)


def start_check(actor: Actor) -> Job:
    """Queue a check of the ledger, or return the one that is already waiting or running."""
    actor.require(May.INSPECT)
    return _queue_check(actor.id)


def schedule_check(actor: str, every: timedelta) -> None:
    since = clock.now() - every
    is_new = Event.objects.filter(chain=SYSTEM, seq=1, at__gt=since)
    if not (is_new.exists() or Job.objects.filter(kind=CHECK, created_at__gt=since).exists()):
        _queue_check(actor)


@transaction.atomic
def _queue_check(actor: str) -> Job:
    writer.lock_system_chain()
    waiting = Job.objects.filter(kind=CHECK, ended_at=None).first()
    return waiting or Job.objects.create(
        id=uuid4(), kind=CHECK, actor=actor, created_at=clock.now()
    )


def prune() -> None:
    Job.objects.filter(kind=EXPORT, ended_at__lt=clock.now() - KEPT_FOR).delete()


def run(id: UUID) -> None:
    Job.objects.filter(id=id).update(status="running")
    job = Job.objects.get(id=id)
    try:
        with _saving_progress(id) as progress:
            (_export if job.kind == EXPORT else _check)(job, progress)
    except (Refusal, Damaged, UnreadableBundle) as error:
        fail(id, str(error))
    except OSError as error:
        fail(id, f"A file on the watchdog's machine cannot be used: {error.strerror}.")


def _succeed(job: Job, outcome: dict[str, Any]) -> bool:
    """Mark the job done. Return False if an erasure has sent it back to the queue."""
    running = Job.objects.filter(id=job.id, status="running")
    return running.update(status="succeeded", progress=1, ended_at=clock.now(), outcome=outcome) > 0


def fail(id: UUID, error: str) -> None:
    Job.objects.filter(id=id).update(
        status="failed", ended_at=clock.now(), outcome={"error": error}
    )


def _export(job: Job, progress: Progress) -> None:
    asked(job)  # Raises `Damaged` unless the job's row points to its own request.
    with tempfile.TemporaryFile() as bundle:
        verdict = writing.write(requests.recorded(job.seq or 0), bundle, progress)
        outcome = _alarm_and_summarise(job, verdict.found) | {"calls": verdict.calls}
        with transaction.atomic():
            if not _succeed(job, outcome | {"files": store.keep(job.id, bundle)}):
                transaction.set_rollback(True)


def _check(job: Job, progress: Progress) -> None:
    found = verify.verify(progress)
    finished = f.VerificationFinished(tasks=found.tasks, events=found.events, findings=found.count)
    writer.record(job.actor, finished)
    _succeed(job, _alarm_and_summarise(job, found))


def _alarm_and_summarise(job: Job, found: Findings) -> dict[str, Any]:
    if found.damage:
        alarms.sound(job.actor, "damaged", found.damage[0], found.count)
    kept = [{"kind": d.kind, "detail": str(d)} for d in found.damage[:_FINDINGS_KEPT]]
    return {"tasks": found.tasks, "events": found.events, "findings": found.count, "damage": kept}


@contextlib.contextmanager
def _saving_progress(id: UUID) -> Iterator[Progress]:
    """Save progress from another thread, since the work itself is in a read-only snapshot."""
    latest, ended = [0.0], threading.Event()

    def report() -> None:
        with contextlib.suppress(db.Error), contextlib.closing(db.connection):
            while not ended.wait(1):
                Job.objects.filter(id=id, ended_at=None).update(progress=latest[0])

    threading.Thread(target=report, daemon=True).start()
    try:
        yield lambda done: latest.__setitem__(0, done)
    finally:
        ended.set()
