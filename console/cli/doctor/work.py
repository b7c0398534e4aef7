"""Checks that work is getting done: by workers, by a watchdog, and by the sealer."""

from collections.abc import Iterator

from django.conf import settings

from approvals.policy import controls
from approvals.stops import restores
from console.audit import copies
from console.cli.doctor.findings import Finding, failed, ok, warning
from ledger.access.actors import COMMAND_LINE
from ledger.format.events import Damaged
from ledger.sealing import alarms, sealer, witness
from ledger.store import clock
from workers.fleet import overview
from workers.models import Process

LONGEST_LAG = 60
LONGEST_QUEUE = 300


def workers() -> Iterator[Finding]:
    processes = overview.members(COMMAND_LINE)
    live = [member for member in processes if not member.silent_since]
    if own := [member for member in live if member.kind == "worker"]:
        yield ok(f"Workers: {len(own)}. Tasks at a time: {sum(w.capacity for w in own)}.")
    else:
        yield warning(
            "No worker or runner is running, so only remote tasks can run.",
            "Start one with: counterfoil worker --app MODULE",
        )
    for agent in overview.agents(COMMAND_LINE, processes):
        if not (agent.definition and (since := agent.backlog.queued_since)):
            continue
        if not agent.workers:
            yield failed(
                f"Agent {agent.name} has queued tasks, and no worker.",
                "Start a worker whose --app defines it.",
            )
        elif (age := (clock.now() - since).total_seconds()) > LONGEST_QUEUE:
            yield warning(
                f"A task of agent {agent.name} has been queued for {age / 60:,.0f} minutes.",
                "Add workers, or raise their --concurrency or the agent's own limit.",
            )
    if len(releases := sorted({member.release for member in live})) > 1:
        yield warning(
            f"Several releases are running: {', '.join(releases)}.", "Finish the rolling restart."
        )


def watchdog() -> Iterator[Finding]:
    if count := Process.alive("watchdog").count():
        yield ok(f"Watchdogs: {count}.")
    else:
        yield failed(
            "No watchdog is running, so nothing is sealed and no lost task is taken back.",
            "Start one with: counterfoil watchdog",
        )


def sealing() -> Iterator[Finding]:
    try:
        head = witness.check(witness.folders())
    except Damaged as damage:
        yield failed(str(damage), "After a restore, run: counterfoil restore accept --reason WHY")
        return
    if (lag := sealer.lag()) > LONGEST_LAG:
        yield failed(
            f"An event has waited {lag:,.0f} s to be sealed.",
            "Start a watchdog, or see its log. `counterfoil checkpoint` seals, or says why not.",
        )
    else:
        yield ok(f"Sealed events: {head.size:,}. The lag is {lag:.1f} s.")
    for alarm in alarms.in_force():
        if alarm.facts.cause != "restored":
            yield failed(
                f"An alarm is in force: {alarm.summary}.",
                "Run `counterfoil verify`, and look under Audit, Integrity and exports.",
            )
    yield from _controls()
    yield from _copies()


def _controls() -> Iterator[Finding]:
    try:
        restore = controls.check().restore
    except Damaged as damage:
        yield failed(
            f"The policy or the stops cannot be read, so no tool runs. {damage}",
            "Run `counterfoil verify`, and restore the database from a backup.",
        )
        return
    if restore:
        yield warning(f"A restore is open: {restores.SIGNS[restore.sign]}.", restores.ADVICE)


def _copies() -> Iterator[Finding]:
    errors = {copy.place: copy.error for copy in copies.statuses()}
    if (folder := settings.CHECKPOINT_FOLDER) and not folder.is_dir():
        errors["folder"] = f"{folder} is not a folder."
    for place, error in errors.items():
        if error:
            yield warning(
                f"The checkpoint cannot be sent to its {place}. {error}",
                "Mend it, or correct the watchdog's COUNTERFOIL_CHECKPOINT_ settings.",
            )
    if not (folder or settings.CHECKPOINT_URL):
        yield warning(
            "No checkpoint leaves this machine, so whoever has the keys could rewrite the past.",
            "Set COUNTERFOIL_CHECKPOINT_FOLDER or COUNTERFOIL_CHECKPOINT_URL for the watchdog.",
        )
