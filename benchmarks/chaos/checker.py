"""Compares the target's books with the ledger. Each check yields a sentence for each violation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from benchmarks.chaos import terms
from benchmarks.chaos.evidence import Event, Evidence
from benchmarks.chaos.people import Consent

ENDINGS = ("task.completed", "task.failed", "task.cancelled", "task.killed")
NO_EFFECT = ("intent.failed", "intent.rejected", "intent.withdrawn")
LETTING_GO = ("task.suspended", "task.released", "task.blocked", "lease.lost", *ENDINGS)
NEED_THE_LEASE = ("step.completed", "intent.created", "attempt.started", "task.completed")
NEED_A_PERSON = ("approval", "doubt", "blocked")
MOST_DRIFT = 60


def duplicate_effects(seen: Evidence) -> Iterator[str]:
    for line, times in Counter(paid.line for paid in seen.payments.values()).items():
        if times > 1:
            yield f"{line} was paid {times} times."


def effects_without_intent(seen: Evidence) -> Iterator[str]:
    """Every request counts, whether or not the target acted on it."""
    attempts = _attempts(seen)
    for request in seen.requests:
        attempt = attempts.get((request.key, request.attempt))
        if attempt is None or attempt.committed > request.at:
            yield f"{request.line} was sent before attempt {request.attempt} was committed."
    for (key, number), times in Counter((p.key, p.attempt) for p in seen.payments.values()).items():
        if times > 1:
            yield f"Attempt {number} of intent {key} was paid {times} times."


def effects_without_approval(seen: Evidence) -> Iterator[str]:
    """Enough people must have said yes beforehand, to the very line and amount that were sent."""
    attempts, votes = _attempts(seen), defaultdict(list)
    for vote in seen.events("vote.cast"):
        votes[vote.facts["approval"]].append(vote)
    for request in (request for request in seen.requests if request.tool in terms.QUORUM):
        attempt = attempts.get((request.key, request.attempt))
        approval = attempt.facts["approval"] if attempt else ""
        voters = {
            vote.actor
            for vote in votes[approval]
            if attempt and (vote.facts["approve"], vote.action) == (True, attempt.action)
            if vote.committed < request.at
            if Consent(approval, vote.actor, request.line, request.amount) in seen.consents
        }
        if len(voters) < terms.QUORUM[request.tool]:
            yield f"{request.line} was sent for {request.amount} with {len(voters)} approvals."


def lost_writes(seen: Evidence) -> Iterator[str]:
    for write in seen.acknowledged:
        if not any(
            event.type == write.type
            and write.actor in (None, event.actor)
            and write.facts.items() <= event.facts.items()
            for event in seen.chains.get(write.task, ())
        ):
            yield f"Task {write.task} lacks a {write.type} that was acknowledged."


def stuck_tasks(seen: Evidence) -> Iterator[str]:
    """Being listed as slow or queued is not enough: the page must say what a person is to do."""
    shown = {item["task"] for item in seen.attention if item["kind"] in NEED_A_PERSON}
    for task in seen.chains.keys() - {event.task for event in seen.events(*ENDINGS)} - shown:
        last = seen.chains[task][-1].type
        yield f"Task {task} stopped at {last}, and is not on the attention page."
    settled = {event.facts["intent"] for event in seen.events("intent.succeeded", *NO_EFFECT)}
    for made in seen.events("intent.created"):
        if made.facts["intent"] not in settled and made.task not in shown:
            yield f"Task {made.task} has an unsettled call, and is not on the attention page."
    for order in seen.unfinished_orders:
        yield f"No remote process could finish {order}."


def damage(seen: Evidence) -> Iterator[str]:
    if seen.verify_said:
        yield seen.verify_said
    if seen.unsealed:
        yield f"{seen.unsealed} events were never sealed."
    yield from (f"Alarm {i['subject']} was raised." for i in seen.attention if i["kind"] == "alarm")


def false_outcomes(seen: Evidence) -> Iterator[str]:
    """What the ledger and the agents were told is what the books have."""
    keys, lines = ({getattr(p, by) for p in seen.payments.values()} for by in ("key", "line"))
    for event in seen.events("intent.succeeded", *NO_EFFECT):
        if (event.facts["intent"] in keys) != (event.type == "intent.succeeded"):
            yield f"The books contradict {event.type} of {event.facts['intent']}."
    twins = {request.line for request in seen.requests if request.tool == "keyed"}
    for task, told in seen.results.items():
        for line, receipt in told.items():
            paid = seen.payments.get(receipt or "")
            unpaid = line not in lines or line in twins  # A twin may pay once the first has failed.
            if not (paid and paid.line == line if receipt else unpaid):
                yield f"Task {task} was told {receipt or 'nothing'} for {line}, which is not so."
    for event in seen.events("task.failed", "task.blocked"):
        if event.facts.get("why") != "crash_loop":
            yield f"Task {event.task} has a {event.type}, for which its agent gives no cause."


def wrong_undoing(seen: Evidence) -> Iterator[str]:
    """A cancel undoes what it can, in children too, and shows the rest. Nothing else undoes."""
    parents = {event.facts["child"]: event.task for event in seen.events("child.started")}
    makers = {event.facts["intent"]: event.task for event in seen.events("intent.created")}
    unwound, cancelled = (
        {e.task for e in seen.events(t)} for t in ("task.unwinding", "task.cancelled")
    )
    shown = {item["task"] for item in seen.attention if item["kind"] == "standing"}
    given_up = {
        e.facts["intent"] for e in seen.events("compensation.ended") if not e.facts["undone"]
    }
    lines = {paid.line for paid in seen.payments.values()}
    for paid in (paid for paid in seen.payments.values() if paid.tool != "undo"):
        maker = makers.get(paid.key)
        task = parents.get(maker, maker)  # The campaign's children have none of their own.
        if f"{paid.line}/undo" in lines:
            if task not in unwound:
                yield f"{paid.line} was undone, and task {task} was never cancelled."
        elif task in cancelled:
            if paid.tool == "undoable" and paid.key not in given_up:
                yield f"Task {task} was cancelled, and {paid.line} was not undone."
            if task not in shown:
                yield f"Task {task} left {paid.line} standing, and is not on the attention page."


def writes_without_lease(seen: Evidence) -> Iterator[str]:
    for task, chain in seen.chains.items():
        holder = None
        for event in chain:
            if event.type in NEED_THE_LEASE and event.actor != holder:
                yield f"{event.actor} wrote {event.type} to task {task}, which it did not hold."
            if event.type == "task.claimed":
                holder = event.facts["worker"]
            elif event.type in LETTING_GO:
                holder = None


def wrong_times(seen: Evidence) -> Iterator[str]:
    for event in seen.events():
        if abs(drift := event.at - event.committed) > MOST_DRIFT:
            yield f"A {event.type} of task {event.task} is dated {drift:+.0f} s from its commit."


def server_errors(seen: Evidence) -> Iterator[str]:
    for route, times in seen.server_errors.items():
        yield f"{route} was answered with a 500, {times} times."


def _attempts(seen: Evidence) -> dict[tuple[str, int], Event]:
    return {(e.facts["intent"], e.facts["attempt"]): e for e in seen.events("attempt.started")}


CHECKS: tuple[Callable[[Evidence], Iterator[str]], ...] = (
    duplicate_effects,
    effects_without_intent,
    effects_without_approval,
    lost_writes,
    stuck_tasks,
    damage,
    false_outcomes,
    wrong_undoing,
    writes_without_lease,
    wrong_times,
    server_errors,
)


def check(seen: Evidence) -> dict[str, list[str]]:
    """The violations, by the name of each check that found any."""
    return {each.__name__: found for each in CHECKS if (found := list(each(seen)))}
