"""An agent's side of a question."""

from approvals import questions
from ledger.format import facts as f
from workers.engine.operations.context import OperationContext


def ask(call: OperationContext) -> f.Wait | None:
    if call.earlier is None:
        operation = call.operation
        questions.ask(call.draft, call.key, operation.address, operation.arguments, call.options)
    questions.expire_or_escalate(call.draft, call.key)
    question = call.draft.state.questions[call.key]
    return f.Wait(kind="question", question=question.id) if question.status == "pending" else None
