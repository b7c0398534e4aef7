"""Commands for retention, legal holds and erasure. Remarks go to standard error."""

import sys
from uuid import UUID

from counterfoil.codec import escape
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import copies, holds, requests, retention
from ledger.format.plurals import counted
from workers.search import task_search


def list_periods() -> None:
    for agent, days in retention.visible(COMMAND_LINE).items():
        print(agent, counted(days, "day") if days else "for ever", sep="  ")


def set_period(agent: str, days: int | None, confirm: bool) -> None:
    agent = retention.set_period(COMMAND_LINE, agent, days, confirmed=confirm)
    kept = "for ever"
    if days:
        kept = f"for {counted(days, 'day')} after they end. A watchdog then erases them"
    print(f"Tasks of {agent} keep their payloads {kept}.")


def place_hold(task: str | None, agent: str | None, subject: str | None, reason: str) -> None:
    id = task_search.task_id(COMMAND_LINE, task) if task else None
    hold = holds.place(COMMAND_LINE, reason, task=id, agent=agent, subject=subject)
    print(hold.facts.hold)
    print(hold.in_words(), file=sys.stderr)


def list_holds() -> None:
    found = holds.visible(COMMAND_LINE)
    words = holds.words(found)
    for hold in found:
        said = {name: escape(words.get(c, "(unreadable)")) for name, c in hold.facts.parts.items()}
        named = {"task": hold.facts.task, "agent": hold.facts.agent, "subject": said.get("subject")}
        scope = next(f"{kind} {name}" for kind, name in named.items() if name)
        placed = f"{hold.at:%Y-%m-%d %H:%M} UTC"
        print(hold.facts.hold, placed, scope, said["reason"], hold.in_words(), sep="  ")
    if not found:
        print("No hold is in force.", file=sys.stderr)


def release_hold(id: UUID, reason: str) -> None:
    holds.release(COMMAND_LINE, id, reason)
    print(f"Released. Holds still in force: {len(holds.visible(COMMAND_LINE))}.")


def erase(task: str | None, subject: str | None, reason: str, confirm: bool) -> int:
    id = task_search.task_id(COMMAND_LINE, task) if task else None
    _show(plan := requests.preview(COMMAND_LINE, id, subject))
    if not confirm:
        ready = plan.parts and not plan.obstacles
        advice = " To erase this for good, add: --confirm --reason WHY" if ready else ""
        print(f"This is a preview, and nothing was erased.{advice}")
        return int(not ready)
    done = requests.erase(COMMAND_LINE, reason, plan.digest, id, subject)
    rest = " A watchdog will delete the payloads once the log can be sealed." * done.pending
    whom = f"task {id}" if id else f"the data of {escape(subject or '').strip()}"
    print(f"Erased {whom}, as request {done.facts.request}.{rest}")
    return 0


def _show(plan: requests.Plan) -> None:
    for entry in plan.entries:
        share = f"{'all' if entry.only is None else 'only'} {entry.parts:,}"
        obstacle = [f"REFUSED: it {entry.obstacle}"] if entry.obstacle else []
        print(entry.task.id, entry.task.agent, share, copies.WORDS[entry.why], *obstacle, sep="  ")
    for task in plan.kept:
        print(task.id, task.agent, "none", "it had the same input, and is no copy", sep="  ")
    for schedule in plan.schedules:
        print(schedule.id, schedule.agent, "input", f"schedule {schedule.name} is paused", sep="  ")
    for schedule in plan.kept_schedules:
        why = f"schedule {schedule.name} started an erased task, and keeps its input"
        print(schedule.id, schedule.agent, "none", why, sep="  ")
    for held in plan.held_schedules:
        print(f"REFUSED: {held}")
    print("This may remain:", *requests.MAY_REMAIN, sep="\n- ", file=sys.stderr)
    totals = f"Payloads: {plan.parts:,}. Tasks: {len(plan.entries):,}."
    print(f"{totals} Stored exports: {plan.exports:,}.")
