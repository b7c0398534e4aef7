"""Answers a runner's supervisor. Each function does what a worker's host does for itself."""

from uuid import UUID

from django.conf import settings

from counterfoil.protocol import runners as r
from counterfoil.supervision.host import Loss
from counterfoil.supervision.slot import CurrentJob
from ledger.access.actors import Actor, May, agent_filter
from ledger.models import Intent, Task
from ledger.store import clock, keyfile
from ledger.store.queries import leases as queries
from workers.engine.running import leases
from workers.hash_seed import seed_of
from workers.models import Process
from workers.remote import runner_identity
from workers.remote.caller import worker_name


def require_service(actor: Actor) -> None:
    """Refuse an account that has the service role on no agent at all."""
    if not actor.agents(May.REPORT):
        actor.require(May.REPORT)


def join(actor: Actor, body: r.RunnerRequest) -> r.RunnerSettings:
    require_service(actor)
    return r.RunnerSettings(
        id=runner_identity.process_id(actor, body.runner),
        lease_seconds=settings.LEASE_SECONDS,
        heartbeat_seconds=settings.HEARTBEAT_SECONDS,
        hash_seed=seed_of(keyfile.keys()),
    )


def process_row(actor: Actor, runner: UUID, about: r.RunnerProcess) -> Process:
    """The runner's row, not yet saved. To every page and query, a runner is one more worker."""
    id = runner_identity.process_id(actor, runner)
    row = Process.objects.filter(id=id).first() or Process(id=id, kind="worker")
    row.host, row.pid, row.release = about.host, about.pid, about.release
    row.capacity, row.tools = about.capacity, about.tools
    row.agents = sorted(runner_identity.served(actor, about.agents))
    row.versions = {name: about.agents[name] for name in row.agents}
    return row


def beat(actor: Actor, body: r.RunnerBeat) -> r.Acknowledged:
    require_service(actor)
    queries.renew({worker_name(actor, held.holder, body.runner): held.task for held in body.held})
    if body.process:
        row = process_row(actor, body.runner, body.process)
        if row.agents:
            row.beat()
        else:
            row.delete()
    return r.Acknowledged()


def poll(actor: Actor, body: r.RunnerPoll) -> r.RunnerOrders:
    require_service(actor)
    agents = {name: body.agents[name] for name in runner_identity.served(actor, body.agents)}
    now = clock.now()
    has_work = queries.agents_with_work(agents, now) or queries.next_readback(agents, (), now)
    running = Task.objects.filter(agent_filter(actor.agents(May.REPORT)), id__in=body.running)
    killed = running.filter(ended="killed").values_list("id", flat=True)
    return r.RunnerOrders(agents=list(agents), has_work=bool(has_work), killed=list(killed))


def record_loss(actor: Actor, body: r.RunnerLoss) -> r.Acknowledged:
    """Only what this holder had is affected, so a runner can speak for nobody but its own child."""
    require_service(actor)
    worker = worker_name(actor, body.holder, body.runner)
    if body.readback:
        job = readback_of(worker)
    elif body.task:
        is_held = (body.task, worker) in queries.held_by(worker)
        job = CurrentJob(body.task, step=body.step) if is_held else None
    else:
        job = task_of(worker) or readback_of(worker)
    if job:
        process = runner_identity.process_id(actor, body.runner)
        leases.record_loss(process, Loss(worker, job, body.cause, body.stopped))
    return r.Acknowledged()


def task_of(worker: str) -> CurrentJob | None:
    """The task that this child holds, if any."""
    held = Task.objects.exclude(worker=None).filter(worker=worker).values_list("id", flat=True)
    return next((CurrentJob(id) for id in held), None)


def readback_of(worker: str) -> CurrentJob | None:
    """The readback that this child began and has not answered, if any."""
    begun = Intent.objects.filter(status="in_doubt", next="readback", reader=worker)
    return next((CurrentJob(task, id) for task, id in begun.values_list("task", "id")), None)


def leave(actor: Actor, body: r.RunnerRequest) -> r.Acknowledged:
    require_service(actor)
    Process.objects.filter(id=runner_identity.process_id(actor, body.runner)).delete()
    return r.Acknowledged()
