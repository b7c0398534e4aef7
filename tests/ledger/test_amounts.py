from decimal import Decimal

import pytest

from ledger.format import amounts

CASES = [
    ({"amount": Decimal("2.50"), "ticket": 7, "note": "5"}, None, {"amount  2.50"}, None),
    ({"betrag": Decimal(3), "tax_rate": Decimal("0.2"), "fee_id": 9}, None, {"betrag  3"}, None),
    ({"amountCents": 5, "currency": " eur"}, {"currency": "usd"}, {"amountCents EUR 5"}, None),
    ({"amount": "0.10"}, {"currency": "usd"}, {"amount USD 0.10"}, None),
    ({"amount": 0.1, "quantity": 2, "ccy": 978}, None, {"amount 978 0.1", "quantity  2"}, None),
    ({"sum": {"value": 5, "currency": {"code": "GBP"}}}, None, {"sum.value GBP 5"}, None),
    ({"amount": 5, "account": {"currency": "CHF"}}, None, {"amount CHF 5"}, None),
    (
        {"source_amount": 1, "source_currency": "EUR", "fee": 2, "target_currency": "USD"},
        None,
        {"source_amount EUR 1", "fee EUR/USD 2"},
        None,
    ),
    (
        {"currency": "EUR", "lines": [{"net": 1}, {"net": 2}, {"net": 4, "currency": "USD"}]},
        None,
        {"lines.net EUR 3", "lines.net USD 4"},
        None,
    ),
    (
        {"amount": 5, "currency": "EUR", "fee": 1, "fee_currency": "USD"},
        None,
        {"amount EUR 5", "fee USD 1"},
        None,
    ),
    ({"amount_usd": 5, "currency": "JPY"}, None, {"amount_usd USD 5"}, None),
    ({"amount": 5, "currency": ""}, {"currency": "usd"}, {"amount USD 5"}, None),
    (
        {"amount": 5, "fee": {"value": 1, "currency": "USD"}},
        {"currency": "eur"},
        {"amount EUR/USD 5", "fee.value USD 1"},
        None,
    ),
    ({"fee\ud800": 1, "currency": "\udc00"}, None, {r"fee\ud800 \udc00 1"}, None),
    ({"amounts": {"JPY": 5, "CHF": "7"}}, None, {"amounts.JPY  5", "amounts.CHF  7"}, None),
    ({"shares": {"7": Decimal(5)}, "rates": {"7": Decimal(2)}}, None, {"shares.7  5"}, None),
    ({"quantity": {"7": 2}, "seen": {"7": 1}, "ccy": "EUR"}, None, {"quantity.7  2"}, None),
    ({"amounts": {"7": "1,50", "8": 1}}, None, {"amounts.8  1"}, "unreadable"),
    ({"fee": {"kind": "flat", "days": 3}}, None, set(), None),
    ({"amount": None, "total": True}, None, set(), None),
    ({"amount": "1,50", "fee": 1}, None, {"fee  1"}, "unreadable"),
    ({"amount": Decimal("NaN")}, None, set(), "unreadable"),
    ({"amount": Decimal("1e999999")}, None, set(), "unreadable"),
    ({"amount": "[secret]"}, None, set(), "secret"),
    ({"amount": 1, "currency": "[secret]"}, None, set(), "secret"),
    ("[secret]", None, set(), "secret"),
]


@pytest.mark.parametrize(("arguments", "result", "expected", "gap"), CASES)
def test_which_numbers_are_amounts_and_in_which_currency(arguments, result, expected, gap):
    found, why = amounts.of_call(arguments, result, None)
    assert ({" ".join(map(str, amount)) for amount in found}, why) == (expected, gap)


def test_an_amount_is_left_out_if_its_currency_may_have_been_in_a_lost_result():
    assert amounts.of_call({"amount": 1}, None, "erased") == ([], "erased")
    assert amounts.of_call({"amount": 1, "currency": "EUR"}, None, "erased")[1] is None
