"""An agent that is called as a function. `test_on_a_bench.py` runs this."""

import asyncio
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

import counterfoil as cf
from counterfoil.testing import Bench, crash_everywhere

outbox = []


@pytest.fixture(autouse=True)
def _forget():
    outbox.clear()


@cf.tool(idempotent=True)
def post(text: str) -> None:
    if (key := cf.current_call().key) not in dict(outbox):
        outbox.append((key, text))


def posted():
    return [text for _, text in outbox]


@cf.model
def draft(text: str) -> str:
    return text


class Batch(BaseModel):
    id: UUID = Field(default_factory=uuid4)


@cf.agent
def pages(word: str, page: Annotated[int, AfterValidator(abs)] = 0, batch: Batch | None = None):
    if page == 2:
        return cf.Partial(word, not_done=f"the rest of {word}")
    post(f"{draft(word)} {page}")
    draft(str(batch))
    return cf.Continue(word=word, page=page + 1, batch=batch or {})


@pages.check_turn
def is_decent(turn):
    return turn.value != "rude" and (turn.kind == "reply" or turn.value["word"] != "stuck")


@pages.check_result
def is_wanted(result):
    return result != "unwanted"


@cf.agent
def issue(word: str) -> str:
    try:
        pages(word)
    except Exception:
        post("swallowed")
    draft("rude")  # The called agent has returned, so its checks no longer apply.
    cf.sleep(60)
    return "done"


@crash_everywhere
def test_it_continues_to_its_end_and_passes_on_what_it_left_undone():
    outbox.clear()
    task = Bench().start(issue, word="news")
    assert (task.result(), task.not_done) == ("done", ["the rest of news"])
    assert posted() == ["news 0", "news 1"]


@pytest.mark.parametrize(
    ("word", "check", "posts"),
    [("rude", "is_decent", 0), ("stuck", "is_decent", 1), ("unwanted", "is_wanted", 2)],
)
def test_its_checks_fail_the_callers_task(word, check, posts):
    assert f"Check {check} failed" in Bench().start(issue, word=word).error()
    assert len(outbox) == posts


@cf.agent
async def ticks(name: str, left: int = 2):
    await cf.sleep(10)
    post(f"{name} {left}")
    return cf.Continue(name=name, left=left - 1) if left else name


@cf.agent
async def both() -> list:
    return await asyncio.gather(ticks("a"), ticks("b"))


def test_async_agents_continue_side_by_side():
    assert Bench().start(both).result() == ["a", "b"]
    assert sorted(posted()) == ["a 0", "a 1", "a 2", "b 0", "b 1", "b 2"]


@cf.agent
def alias(word: str):
    return pages(word)


def test_a_partial_result_that_is_handed_up_is_listed_once():
    task = Bench().start(alias, word="news")
    assert (task.result(), task.not_done) == ("news", ["the rest of news"])


@cf.agent
def issue_as_first_released(word: str) -> str:
    pages.__wrapped__(word)
    draft("rude")
    cf.sleep(60)
    return "done"


def test_a_history_that_went_on_without_the_continuation_still_finishes():
    (bench := Bench()).deploy(issue_as_first_released, instead_of=issue)
    task = bench.start(issue, word="news")
    bench.deploy(issue)
    assert (task.result(), posted()) == ("done", ["news 0"])


@cf.agent
def halve(number: int):
    return cf.Continue(number=number // 2) if number > 1 else number


def test_outside_a_task_it_is_a_plain_function():
    assert halve(8).input == {"number": 4}
