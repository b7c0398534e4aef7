"""The part of the fold that follows a task's signals, questions and writes to memory."""

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.fold.invariants import Impossible, expect
from ledger.format.records import replace
from ledger.format.state import MemoryState, QuestionState, SignalState, State, TaskState, call_id


def apply(state: State, task: TaskState, event: Event) -> TaskState:
    header, facts = event.header, event.facts
    match facts:
        case f.SignalReceived():
            state.signals[facts.id] = SignalState(
                id=facts.id,
                task=task.id,
                seq=header.seq,
                name=facts.signal,
                sender=header.actor,
                value=facts.parts["value"],
                receipt=facts.receipt,
                created_at=header.at,
            )
            task = replace(task, unread=task.unread + 1)
            return _wake(task, any(wait.signal == facts.signal for wait in task.waits))
        case f.SignalsTaken():
            for id in facts.ids:
                signal = state.signals.get(id)
                if signal is None or signal.taken:
                    raise Impossible("that signal is not waiting to be read")
                state.signals[id] = replace(signal, taken=True)
            return replace(task, unread=task.unread - len(facts.ids))
        case f.ChildStarted():
            expect(not task.unwinding, "the task is being wound up")
            return replace(task, children=task.children + 1, root=task.root or task.id)
        case f.ChildRetried():
            # A wait for all children began without this one, so the task must decide it again.
            task = replace(task, children=task.children + 1)
            return _wake(task, f.Wait(kind="children") in task.waits)
        case f.ChildEnded():
            expect(task.children, "the task has no unfinished child")
            task = replace(task, children=task.children - 1)
            awaited = (wait.task for wait in task.waits if wait.kind == "children")
            return _wake(task, any(id == facts.child or not task.children for id in awaited))
        case f.MemoryWritten():
            id, value = call_id(task.id, facts.address, task.retries), facts.parts["value"]
            state.memories[id] = MemoryState(
                id=id,
                task=task.id,
                seq=header.seq,
                key=facts.key,
                version=facts.version,
                value=value,
            )
        case f.QuestionAsked():
            state.questions[facts.question] = _ask(task, event, facts)
        case f.QuestionEscalated() | f.QuestionAnswered() | f.QuestionClosed():
            question = state.questions.get(facts.question)
            if question is None or question.status != "pending":
                raise Impossible("that question is not open")
            state.questions[question.id] = question = _change(question, event, facts)
            awaited = (wait.question for wait in task.waits)
            return _wake(task, question.status != "pending" and question.id in awaited)
    return task


def _wake(task: TaskState, awaited: bool) -> TaskState:
    return replace(task, waits=()) if awaited else task


def _ask(task: TaskState, event: Event, facts: f.QuestionAsked) -> QuestionState:
    return QuestionState(
        id=facts.question,
        task=task.id,
        agent=task.agent,
        seq=event.header.seq,
        address=facts.address,
        arguments=facts.parts["arguments"],
        schema=facts.parts["schema"],
        complaint=facts.parts.get("complaint"),
        to=facts.to,
        escalate_to=facts.escalate_to,
        escalate_at=facts.escalate_at,
        expires_at=facts.expires_at,
        created_at=event.header.at,
        status_at=event.header.at,
    )


def _change(question: QuestionState, event: Event, facts: f.Facts) -> QuestionState:
    now = event.header.at
    if isinstance(facts, f.QuestionEscalated):
        return replace(question, escalated=True, escalate_at=None)
    question = replace(question, status_at=now, escalate_at=None)
    if isinstance(facts, f.QuestionClosed):
        return replace(question, status=facts.why)
    expect(question.expires_at is None or now < question.expires_at, "the question had expired")
    answer = facts.parts["result"]
    return replace(question, status="answered", answer=answer, answered_by=event.header.actor)
