"""The decorators on methods. `test_on_a_bench.py` runs this."""

import threading
from dataclasses import dataclass

import pytest

import counterfoil as cf
from counterfoil.testing import Bench, Refused, crash_everywhere

books = []


@pytest.fixture(autouse=True)
def _forget():
    books.clear()


class Bank:
    def __init__(self, account, line=None):
        self._account, self.line = account, line

    @cf.tool(key="{invoice}", approval=cf.Approval(when=lambda self: self._account == "gated"))
    def pay(self, invoice: str, amount: int = 1) -> str:
        books.append((self._account, invoice, amount))
        return self._account

    @pay.readback
    def find(self, invoice, amount):
        return cf.Found(self._account) if (self._account, invoice, amount) in books else cf.Absent()

    @pay.describe
    @classmethod
    def line_for(cls, invoice):
        return f"{cls.__name__} pays {invoice}"

    @pay.verify
    @staticmethod
    def is_named(result):
        return bool(result)

    @pay.compensate
    def take_back(self, invoice: str) -> None:
        books.append((self._account, invoice, "back", self.line is LINE))

    @take_back.readback
    def find_taken_back(self, invoice):
        return cf.Found() if (self._account, invoice, "back", True) in books else cf.Absent()

    @cf.step
    async def balance(self, currency: str) -> str:
        return f"{self._account} {currency}"

    @cf.tool
    @classmethod
    def inner_class(cls, word: str) -> str:
        return f"{cls.__name__} {word}"

    @classmethod
    @cf.tool
    def outer_class(cls, word: str) -> str:
        return f"{cls.__name__} {word}"

    @cf.tool
    @staticmethod
    def inner_static(word: str) -> str:
        return word

    @staticmethod
    @cf.model
    def outer_static(word: str) -> str:
        return word

    @cf.tool
    def misnamed(this, word: str = "default") -> None:
        books.append(word)


class Branch(Bank):
    pass


LINE = threading.Lock()
NORTH = Bank("north", threading.Lock())


@cf.agent
async def every_kind() -> list:
    bank = Branch("south")
    return [
        bank.pay("1"),
        NORTH.pay("2"),
        await Bank("east", threading.Lock()).balance("EUR"),
        *(bank.inner_class("a"), Bank.inner_class("b"), Branch.outer_class("c")),
        *(bank.inner_static("d"), bank.outer_static("e")),
    ]


def test_every_kind_of_method_gets_its_own_arguments():
    assert Bench().start(every_kind).result() == [
        *("south", "north", "east EUR", "Branch a", "Bank b", "Branch c", "d", "e")
    ]


@cf.agent
def paying(accounts: list[str], wait: bool = False) -> list:
    paid = [Branch(account, LINE).pay("7") for account in accounts]
    if wait:
        cf.wait_for_signal("never")
    return paid


@crash_everywhere
def test_a_readback_and_a_compensation_get_the_instance_that_made_the_call():
    books.clear()
    task = (bench := Bench()).start(paying, accounts=["south"], wait=True)
    bench.skip(3600)
    task.cancel()
    bench.skip(3600)
    assert books == [("south", "7", 1), ("south", "7", "back", True)]


def test_a_key_never_takes_one_instance_for_another():
    bench = Bench()
    assert bench.start(paying, accounts=["south", "south"]).result() == ["south", "south"]
    assert "KeyConflict" in bench.start(paying, accounts=["west"]).error()
    assert books == [("south", "7", 1)]


def test_an_approver_sees_the_instance_and_cannot_change_it():
    (bench := Bench()).start(paying, accounts=["gated"])
    [request] = bench.requests
    assert (request.summary, request.arguments["self"]["_account"]) == ("Branch pays 7", "gated")
    with pytest.raises(Refused):
        bench.edit({"self": {"_account": "mine"}})
    bench.edit({"amount": 2})
    bench.approve()
    assert books == [("gated", "7", 2)]


@cf.agent
def misusing(how: str) -> None:
    Bank("a", threading.Lock()).pay("1") if how == "lock" else Bank("a").misnamed("given")


@pytest.mark.parametrize(("how", "said"), [("lock", "attribute line"), ("name", "not this")])
def test_a_call_that_could_not_be_recorded_truly_does_not_run(how, said):
    assert said in Bench().start(misusing, how=how).error()
    assert books == []


@dataclass
class Desk:
    greeting: str = "Hello"

    @cf.agent
    def greet(self, name: str, again: bool = True):
        return cf.Continue(name=name, again=False) if again else f"{self.greeting}, {name}"

    @greet.check_result
    def is_polite(self, result):
        return result.startswith(self.greeting) and "Nobody" not in result

    @classmethod
    @cf.agent
    def supervise(cls, spawn_on: str = "class") -> list:
        agent = cls.greet if spawn_on == "class" else cls("Hi").greet
        return [cls("Hi").greet("Ada"), cf.join(cf.spawn(agent, name="Bo"))]


def test_an_agent_may_be_a_method():
    bench = Bench()
    assert bench.start(Desk.supervise).result() == ["Hi, Ada", "Hello, Bo"]
    assert "is_polite failed" in bench.start(Desk.greet, name="Nobody").error()
    assert "would lose the state" in bench.start(Desk.supervise, spawn_on="instance").error()
