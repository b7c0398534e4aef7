"""A value is validated once, however often its task replays. `test_on_a_bench.py` runs this."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, TypedDict
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, Base64Str, BaseModel, Field, Json, SecretStr, model_validator

import counterfoil as cf
from counterfoil.testing import Bench, Refused, crash_everywhere

if TYPE_CHECKING:
    from fractions import Fraction

    from not_installed import Money

sent = []
validated = []


@pytest.fixture(autouse=True)
def _forget():
    sent.clear()
    validated.clear()


def to_cents(euros):
    validated.append(euros)
    return round(euros * 100)


Cents = Annotated[int, AfterValidator(to_cents)]


class Order(BaseModel):
    item: str = Field(alias="itemName")
    price: Annotated[int, Field(le=9), AfterValidator(to_cents)] = 0
    reference: UUID = Field(default_factory=uuid4)
    _tenant: str = "default"

    @model_validator(mode="after")
    def shout(self):
        self.item += "!"
        return self


@cf.tool(approval=cf.Approval())
def send(value: object) -> None:
    sent.append(value)


@cf.agent(subscribe="orders")
def buyer(order: Order, tip: Cents = 0) -> tuple:
    send(order)
    send(tip)
    return order.item, order.price, tip


def approve_all(bench, times):
    for _ in range(times):
        bench.approve()


@crash_everywhere
def test_input_is_the_same_on_every_replay():
    sent.clear()
    task = (bench := Bench()).start(buyer, order={"itemName": "lamp", "price": 5}, tip=1)
    [shown] = bench.requests
    approve_all(bench, 2)
    assert task.result() == ("lamp!", 500, 100)
    assert str(shown.arguments["value"].reference) == str(sent[0].reference)


@pytest.mark.parametrize("before", ["value.validated", "intent.created", "task.completed"])
def test_no_replay_or_fork_runs_a_validator(before):
    task = (bench := Bench()).start(buyer, order={"itemName": "lamp", "price": 5}, tip=1)
    approve_all(bench, 2)
    fork = task.fork(task.events.index(before) + 1)
    assert task.result() == fork.result()
    assert (validated, len(sent)) == ([5, 1], 2)


@cf.step(retry=1)
def fail_once() -> None:
    if "failed" not in sent:
        sent.append("failed")
        raise OSError("Not this time.")


@cf.agent
def flaky(order: Order) -> int:
    fail_once()
    return order.price


def test_a_retry_keeps_the_validated_input():
    task = Bench().start(flaky, order={"itemName": "lamp", "price": 5})
    assert "Not this time" in task.error()
    assert (task.retry().result(), validated) == (500, [5])


@cf.agent
def echo(text: str, numbers: list[int]) -> str:
    cf.wait_for_signal("go")
    return text


def test_input_that_validation_cannot_change_costs_no_event():
    task = Bench().start(echo, text="a", numbers=[1])
    task.signal("go")
    assert (task.result(), "value.validated" in task.events) == ("a", False)


@cf.agent
def head_buyer(order: Order) -> tuple:
    cf.publish("orders", {"order": order})
    return cf.join(cf.spawn(buyer, order=order))


def test_a_model_is_not_validated_again_for_a_child_or_a_subscriber():
    task = (bench := Bench()).start(head_buyer, order={"itemName": "lamp", "price": 5})
    approve_all(bench, 4)
    assert [t.result() for t in (task, *bench.tasks(buyer))] == [("lamp!", 500, 0)] * 3


class Line(TypedDict):
    price: Cents


@cf.agent
def saver(
    total: Cents,
    rounded: Annotated[float, AfterValidator(to_cents)],
    tags: Annotated[str, AfterValidator(str.split)],
    coded: Base64Str,
    parsed: Json[list[int]],
    lines: list[Line],
    order: Order | None = None,
    left: Annotated[int, Field(ge=0)] = 2,
):
    cf.sleep(5)
    if not left:
        return repr((total, rounded, tags, coded, parsed, lines, order.item, order.price))
    return cf.Continue(
        total=total + 1,
        rounded=rounded,
        tags=tags,
        coded=coded,
        parsed=parsed,
        lines=[*lines, {"price": 7}],
        order=order or {"itemName": "lamp", "price": 2},
        left=left - 1,
    )


def test_saved_state_is_validated_only_where_it_is_not_yet_typed():
    given = {"tags": "a b", "coded": "aGk=", "parsed": "[1]", "lines": [{"price": 3}]}
    task = Bench().start(saver, total=5, rounded=1.5, **given)
    lines = [{"price": 300}, {"price": 7}, {"price": 7}]
    assert task.result() == repr((502, 150, ["a", "b"], "hi", [1], lines, "lamp!", 200))
    assert validated == [5, 1.5, 3, 2]


@cf.agent
def countdown(left: Annotated[int, Field(ge=0), AfterValidator(abs)]):
    return cf.Continue(left=left - 1)


def test_saved_state_must_still_fit_its_type():
    assert "greater than or equal to 0" in Bench().start(countdown, left=1).error()


@cf.agent
def unrecorded(price: int, again: bool = True):
    """It leaves the history that the first release left for `recorded`."""
    if again:
        return cf.Continue(price=price * 100, again=False)
    return send(price * 100)


@cf.agent
def recorded(price: Cents, again: bool = True):
    return cf.Continue(price=price, again=False) if again else send(price)


def test_a_history_with_no_record_is_validated_as_it_was():
    (bench := Bench()).deploy(unrecorded, instead_of=recorded)
    task = bench.start(recorded, price=5)
    bench.deploy(recorded)
    bench.approve()
    assert (task.result(), sent) == (None, [50_000])


def buyer_version_2(name, hook):
    @cf.agent(name=name, version=2)
    def newer(order: Order, extra: Cents, batch: UUID) -> tuple:
        send(order)
        send(extra)
        send(batch)
        return order.price, extra

    newer.migrate(hook)
    return newer


def wrongly(state, version):
    return {"order": state["order"], "extra": 9, "batch": uuid4()}


def rightly(state, version):
    return {"order": state["order"], "extra": state["tip"], "batch": uuid4()}


WRONG, RIGHT = buyer_version_2("wrong_buyer", wrongly), buyer_version_2("right_buyer", rightly)


def test_migrated_state_is_fixed_once_and_a_wrong_hook_can_be_corrected():
    task = (bench := Bench()).start(buyer, order={"itemName": "lamp", "price": 5}, tip=1)
    bench.approve()
    bench.deploy(WRONG, instead_of=buyer)
    bench.approve()
    assert task.status == "blocked"
    bench.deploy(RIGHT, instead_of=buyer)
    task.resume()
    bench.approve()
    assert (task.result(), validated) == ((500, 100), [5, 1, 9, 1])


def not_the_first(text):
    validated.append(text)
    if len(validated) == 1:
        raise ValueError("Not yet")
    return text


@cf.agent
async def asking() -> tuple:
    word = await cf.ask("Which word?", Annotated[str, AfterValidator(not_the_first)])
    order, _ = await asyncio.gather(cf.ask("Which order?", Order), cf.sleep(1))
    send(order.value)
    return word.value, order.value.price


def test_an_answer_and_a_refusal_are_both_decided_once():
    task = (bench := Bench()).start(asking)
    for answer in ("one", "two", {"itemName": "lamp", "price": 5}):
        bench.answer(answer)
    bench.approve()
    assert (task.result(), validated) == (("two", 500), ["one", "two", 5])


@cf.tool
def book() -> Order:
    raise ConnectionError("The reply was lost.")


@book.compensate
def unbook(result: Order) -> None:
    sent.append(result)


@cf.agent
def booking() -> None:
    send(book())
    cf.wait_for_signal("never")


def test_the_agent_and_the_compensation_get_one_reading_of_a_persons_result():
    task = (bench := Bench()).start(booking)
    task.resolve("happened", {"itemName": "lamp", "price": 5})
    bench.approve()
    task.cancel()
    assert (task.status, validated, sent[0]) == ("cancelled", [5], sent[1])


@cf.tool
def charge() -> "Money":
    raise ConnectionError("The reply was lost.")


@cf.agent
def charging() -> None:
    sent.append(charge())


def test_a_result_that_cannot_be_checked_never_reaches_the_agent():
    task = Bench().start(charging)
    task.resolve("happened", "lots")
    assert "cannot be checked" in task.error()
    assert (task.status, sent) == ("blocked", [])


@dataclass
class Parcel:
    line: Line


@cf.tool(approval=cf.Approval())
def edit_me(
    amount: "Money", bare, row, share: "Fraction | None", parcel: Parcel, order: Order, loose: dict
) -> None:
    sent.append(locals())


@cf.agent
def editable() -> None:
    order = Order(itemName="lamp", price=5, reference=cf.uuid())
    order._tenant = "north"
    loose = {"fee": Decimal(1), "count": 1}
    edit_me(Decimal(5), 2, {"cost": [Decimal(1)]}, None, Parcel({"price": 1}), order, loose)


def after_edit(changes):
    (bench := Bench()).start(editable)
    bench.edit(changes)
    bench.approve()
    return sent.pop()


@pytest.mark.parametrize(
    ("name", "typed", "got"),
    [
        ("amount", "4.50", "Decimal('4.50')"),
        ("amount", "lots", "Decimal('5')"),
        ("bare", 3, "3"),
        ("bare", "3", "2"),
        ("bare", True, "2"),
        ("row", {"cost": ["2", "3"]}, "{'cost': [Decimal('2'), Decimal('3')]}"),
        ("row", {"cots": ["2"]}, "{'cost': [Decimal('1')]}"),
        ("share", "1/3", "Fraction(1, 3)"),
        ("parcel", {"line": {"price": 2}}, "Parcel(line={'price': 200})"),
        ("order", {"itemName": "rug"}, "Order(item='lamp!'"),
        ("loose", {"fee": "1", "count": 2}, "{'fee': Decimal('1'), 'count': 2}"),
    ],
)
def test_an_edit_gets_its_type_or_is_refused_whatever_the_hint(name, typed, got):
    assert repr(after_edit({name: typed})[name]).partition(", price=")[0] == got


def test_an_edit_is_checked_against_a_typed_dict_at_once():
    with pytest.raises(Refused, match="not of type 'integer'"):
        after_edit({"parcel": {"line": {"price": "lots"}}})


class Quote(BaseModel):
    note: str
    price: Cents
    token: SecretStr
    _tenant: str = "default"


@cf.tool(approval=cf.Approval())
def quote(offer: Quote) -> None:
    sent.append(offer)


@cf.agent
def quoting() -> None:
    offer = Quote(note="a", price=5, token="hunter2")
    offer._tenant = "north"
    quote(offer)


def test_an_edit_of_one_field_leaves_the_others_as_they_were():
    (bench := Bench()).start(quoting)
    bench.edit({"offer": {"note": "b", "price": 500, "token": "[secret]"}})
    bench.approve()
    [offer] = sent
    assert (offer.note, offer.price, offer._tenant) == ("b", 500, "north")
    assert offer.token.get_secret_value() == "hunter2"


PASSWORD = "correct horse battery"


@cf.step
def log_in(password: SecretStr) -> dict:
    return {"session": SecretStr(password.get_secret_value()[::-1] * 20)}


@cf.agent(secret="pin")
def keeper(password: SecretStr, pin: Annotated[str, AfterValidator(str.upper)]) -> dict:
    send([password])
    sent.append(pin)
    return log_in(password)


@cf.agent
def head_keeper(password: SecretStr) -> bool:
    session = cf.join(cf.spawn(keeper, password=password, pin=password.get_secret_value()))
    cf.memory.set("session", session)
    return cf.memory.get("session")["session"].get_secret_value() == PASSWORD[::-1] * 20


def test_secrets_reach_the_code_and_are_in_no_part_that_people_can_read():
    task = (bench := Bench()).start(head_keeper, password=PASSWORD)
    bench.approve()
    assert task.result() is True
    assert sent == [[SecretStr(PASSWORD)], PASSWORD.upper()]
    from ledger.format.events import ChainEnd
    from ledger.store import reading

    readable = b"".join(
        reading.part(event.header.task, part)
        for each in (task, *bench.tasks(keeper))
        for event, _ in reading.follow(ChainEnd(UUID(each.id)))
        for name, part in event.facts.parts.items()
        if not name.startswith("piece:")
    )
    assert b"SecretStr" in readable
    assert b"horse" not in readable.lower()
    assert b"esroh" not in readable
