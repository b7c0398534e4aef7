"""The shop's statement, as a payment provider would give it."""

import csv
import io

from console.demo.shop.books import Books

BEHIND_THE_BACK = {"ticket": "by phone", "charge": "ch_0999", "amount": "75.00", "reference": ""}
"""A refund that someone made in the shop's own back office. No agent asked for it."""


def add_stray_refund(books: Books) -> None:
    if not books.find("refunds", BEHIND_THE_BACK):
        books.add("refunds", BEHIND_THE_BACK)


def render(books: Books) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["source_id", "type", "created", "gross", "charge", "idempotency_key"])
    for refund in books.find("refunds", {}):
        if refund["reference"] == "MCP":
            continue  # The MCP server pays from an account of its own, through another tool.
        # A ticket is anyone's text, and a spreadsheet would run a cell that begins with "=".
        charge, key = (refund[name].lstrip("=+-@\t\r ") for name in ("charge", "reference"))
        writer.writerow([refund["id"], "refund", refund["at"], f"-{refund['amount']}", charge, key])
    return text.getvalue()
