"""The demo's workflows against its real shop, with time skipped. `test_benches.py` runs this."""

import os
import threading
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from console.demo.shop.books import Books
from console.demo.shop.server import Server
from counterfoil.testing import Bench, Refused, crash_everywhere

shop = Server(0, Books(Path(":memory:")))
threading.Thread(target=shop.serve_forever, daemon=True).start()
os.environ["DEMO_SHOP_URL"] = f"http://127.0.0.1:{shop.server_address[1]}"

from console.demo import procurement, publishing, support  # noqa: E402 - They read the address.

POLICY = Path(procurement.__file__).with_name("policy.toml").read_text()
NEED = {"requisition": "PR-9", "part": "bolts", "quantity": 100}


def fresh():
    shop.books = Books(Path(":memory:"))
    return Bench(policy=POLICY, groups="buyers")


def booked(book, field):
    return [entry[field] for entry in shop.books.find(book, {})]


@crash_everywhere
def test_an_article_is_sent_back_and_published_once():
    bench = fresh()
    task = bench.start(publishing.article, slug="refunds", title="Refunds", text="We refund.")
    bench.request_changes("Say how long it takes.")
    assert task.case.stage == "under review"
    approved = bench.approve().arguments["text"]
    assert (task.result(), task.case.stage) == ({"published": "art_1"}, "published")
    assert booked("articles", "text") == [approved] != ["We refund."]


def test_a_purchase_escalates_at_each_wait_and_is_ordered_once():
    bench = fresh()
    for _ in range(2):
        bench.start(procurement.inventory, **NEED)
    assert [question.groups for question in bench.questions] == [("buyers",)]
    bench.skip(timedelta(hours=5))
    bench.answer("west", by="managers")
    for early in ("finance", "directors"):
        with pytest.raises(Refused, match="someone in managers"):
            bench.approve(by=early)
    bench.skip(timedelta(hours=5))
    bench.approve(by="directors")
    assert booked("purchases", "supplier") == []
    bench.approve(by="finance")
    results = [task.result() for task in bench.tasks(procurement.ordering)]
    assert results == [{"ordered": "po_1"}, {"already_ordered": "po_1"}]
    assert booked("purchases", "supplier") == ["west"]


def test_the_key_stops_an_order_that_the_shop_does_not_show_yet():
    bench = fresh()
    bench.start(procurement.inventory, **NEED)
    bench.answer("west")
    bench.approve()
    shop.books = Books(Path(":memory:"))
    bench.start(procurement.inventory, **NEED)
    bench.answer("west")
    assert bench.tasks(procurement.ordering)[1].result() == {"ordered": "po_1"}
    assert booked("purchases", "supplier") == []


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_purchase_that_is_not_made_releases_its_parts(ending):
    bench = fresh()
    task = bench.start(procurement.ordering, **NEED)
    bench.answer("north")
    assert booked("reservations", "held") == ["100"]
    task.cancel() if ending == "cancelled" else bench.reject("Too dear.")
    assert (task.status, booked("reservations", "held")) == (ending, ["0"])
    assert booked("purchases", "supplier") == []


def test_the_next_round_of_an_article_keeps_an_approvers_edit():
    bench = fresh()
    bench.start(publishing.article, slug="refunds", title="Refunds", text="We refund.")
    bench.edit({"title": "Our refunds", "text": "We always refund."})
    bench.request_changes("Say how long it takes.")
    bench.approve()
    assert booked("articles", "title") == ["Our refunds"]
    assert booked("articles", "text")[0].startswith("We always refund.\n\nThe money")


def test_a_purchase_that_is_sent_back_is_proposed_again():
    bench = fresh()
    task = bench.start(procurement.ordering, **NEED)
    bench.answer("north")
    bench.edit({"quantity": 80})
    bench.request_changes("North is slow. Try West.")
    bench.approve()
    assert task.result() == {"ordered": "po_1"}
    assert (booked("purchases", "supplier"), booked("purchases", "quantity")) == (["west"], ["80"])
    assert booked("reservations", "held") == ["80"]


def test_a_refund_that_is_sent_back_is_proposed_again():
    bench = fresh()
    task = bench.start(support.support, ticket="1010")
    assert (task.case.key, list(task.case.subjects)) == ("1010", ["customer-1010@example.org"])
    for unclear in ("It was only 3 days late.", "Do not refund 50.", "Refund 900", "Pay 1,250"):
        assert bench.request_changes(unclear).arguments["amount"] == Decimal("180.00")
    bench.request_changes("Too much. Refund 120, please.")
    assert booked("refunds", "amount") == []
    bench.approve()
    assert booked("refunds", "amount") == ["120.00"]


def test_a_small_refund_that_was_sent_back_is_not_simply_paid():
    bench = fresh()
    bench.start(support.support, ticket="1010")
    bench.edit({"amount": "80.00"})
    bench.request_changes("I doubt it.")
    assert booked("refunds", "amount") == []
    bench.answer("60.00")
    assert booked("refunds", "amount") == ["60.00"]


def test_an_edit_of_a_refund_stays_within_the_order():
    bench = fresh()
    bench.start(support.support, ticket="1010")
    for amount in ("-50", "0"):
        with pytest.raises(Refused, match=f"must be more than 0, and {amount} is not"):
            bench.edit({"amount": amount})
    for changes in ({"amount": "900"}, {"amount": "1.005"}, {"charge": "ch_1"}):
        bench.edit(changes)
    bench.approve()
    assert (booked("refunds", "amount"), booked("refunds", "charge")) == (["180.00"], ["ch_1010"])
