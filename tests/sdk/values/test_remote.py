"""A remote task's answers are validated once too, and its called agents report what they left."""

from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

import counterfoil as cf
from approvals import questions
from ledger.models import Question
from tests.support.tasks import actor
from tests.support.waiting import unique


class Offer(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]
    reference: UUID = Field(default_factory=uuid4)


@cf.agent(name=unique("halving"))
def halving(number: int):
    return cf.Continue(number=number // 2) if number > 1 else cf.Partial(number, "the last one")


def test_an_answer_is_the_same_each_time_that_the_task_is_entered(remote):
    seen = []

    def enter():
        with remote.task("offer", wait=False) as task:
            seen.append(cf.ask("How much?", Offer).value)
            task.result = halving(4).result

    with pytest.raises(cf.Pending):
        enter()
    run = remote.run("offer")
    questions.answer(actor("approver"), Question.objects.get(task=run.id).id, {"cents": 5})
    enter()
    enter()
    assert (seen[0].cents, seen[0]) == (500, seen[1])
    assert run.result() == 1
    assert run.part(run.events("task.completed")[0].facts.parts["not_done"]) == ["the last one"]
