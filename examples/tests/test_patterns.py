from counterfoil.testing import Bench, crash_everywhere
from examples import outbox
from examples.hierarchical import company_audit, store_audit
from examples.network import till
from examples.sequential import expenses
from examples.supervisor import researcher, supervisor, writer


@crash_everywhere
def test_sequential():
    outbox.clear()
    assert Bench().start(expenses).result() == 42
    assert outbox.lines() == ["To finance@example.org: Expenses come to 42"]


@crash_everywhere
def test_supervisor():
    bench = Bench()
    assert bench.start(supervisor).result() == "An article from: Notes on tides"
    assert len(bench.tasks(researcher)) == len(bench.tasks(writer)) == 1


@crash_everywhere
def test_hierarchical():
    bench = Bench()
    counts = bench.start(company_audit).result()
    assert counts == {"north": {"harbour": 12, "hill": None}, "south": {"market": 30}}
    assert len(bench.tasks(store_audit)) == 3


@crash_everywhere
def test_network():
    outbox.clear()
    bench = Bench()
    assert [bench.start(till, amount=amount).result() for amount in (60, 70)] == [2, 2]
    assert sorted(outbox.lines()) == [
        "To customer@example.org: Your receipt for 60",
        "To customer@example.org: Your receipt for 70",
        "To staff@example.org: We have taken 130",
    ]
