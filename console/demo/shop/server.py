"""The shop's HTTP interface, on loopback.

GET  /                 the books, as a page
GET  /statement.csv    the refunds, as a provider's statement
GET  /orders?ticket=   the order behind a ticket
GET  /stock?part=      how many are in stock
GET  /prices?supplier=&part=
GET  /BOOK?FIELD=      entries of a book
POST /BOOK             a new entry, from JSON
"""

import contextlib
import json
import socketserver
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from console.demo.shop import crash, orders, page, statement
from console.demo.shop.books import FIELDS, Books

LARGEST_BODY = 65_536


class Fault(Enum):
    KILL_CALLER = auto()
    """Book the first entry, then SIGKILL the worker before it can hear of it."""
    LOSE_REPLY = auto()
    """Book the first entry, then hang up without a reply."""
    HANG = auto()
    """Never book it, and never reply."""
    REFUSE = auto()
    """Never book it, and say so."""


FAULTS = {
    ("refunds", "1004"): Fault.KILL_CALLER,
    ("messages", "1005"): Fault.LOSE_REPLY,
    ("tickets", "1006"): Fault.HANG,
    ("refunds", "1007"): Fault.KILL_CALLER,
    ("refunds", "1011"): Fault.REFUSE,
    ("tickets", "1012"): Fault.LOSE_REPLY,
    ("articles", "lost-parcels"): Fault.KILL_CALLER,
    ("purchases", "PR-1/bearings"): Fault.KILL_CALLER,
}
"""Where the shop goes wrong on purpose, by book and by the entry's first field."""


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, port: int, books: Books) -> None:
        self.books = books
        super().__init__(("127.0.0.1", port), ShopHandler)


class ShopHandler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # Callers get killed here.
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        path, _, query = self.path.removeprefix("/").partition("?")
        wanted = dict(parse_qsl(query))
        if not path:
            self._reply(page.render(self.server.books), "text/html; charset=utf-8")
        elif path == "statement.csv":
            self._reply(statement.render(self.server.books), "text/csv; charset=utf-8")
        elif path == "orders":
            self._find_order(wanted.get("ticket", ""))
        elif path == "stock":
            self._reply(json.dumps([{"count": str(orders.in_stock(wanted.get("part", "")))}]))
        elif path == "prices":
            price = orders.price(wanted.get("supplier", ""), wanted.get("part", ""))
            self._reply(json.dumps([{"price": price}]))
        elif path in FIELDS:
            self._reply(json.dumps(self.server.books.find(path, wanted)))
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        book = self.path.removeprefix("/")
        if book not in FIELDS:
            self.send_error(404)
        elif fields := self._read_fields(book):
            self._book(book, fields)
        else:
            self.send_error(400, f"Send a JSON object with text for: {', '.join(FIELDS[book])}")

    def _find_order(self, ticket: str) -> None:
        if not (ticket.strip() and ticket.isprintable() and len(ticket) <= orders.LONGEST_TICKET):
            self.send_error(404, f"A ticket is 1 to {orders.LONGEST_TICKET} printable characters")
            return
        order = orders.order_for(ticket)
        found = {"charge": f"ch_{ticket}", "total": order.total, "problem": order.problem}
        self._reply(json.dumps([found | {"customer": orders.customer_for(ticket)}]))

    def _read_fields(self, book: str) -> dict[str, str] | None:
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            size = int(self.headers["Content-Length"])
            sent = json.loads(self.rfile.read(size) if 0 <= size <= LARGEST_BODY else b"")
            fields = {name: sent[name] for name in FIELDS[book]}
            # Another site's page can post text or a form to us, but not JSON.
            is_json = self.headers.get_content_type() == "application/json"
            if is_json and "".join("".join(fields.values()).split()).isprintable():
                return fields
        return None

    def _book(self, book: str, fields: dict[str, str]) -> None:
        books, about = self.server.books, FIELDS[book][0]
        fault = FAULTS.get((book, fields[about]))
        if fault is Fault.HANG:
            self.rfile.read()  # Until the caller is gone.
            return
        if fault is Fault.REFUSE:
            self.send_error(400, "The card has been closed")
            return
        is_first = not books.find(book, {about: fields[about]})
        entry = books.add(book, fields)
        if fault and is_first:
            if fault is Fault.LOSE_REPLY:
                return
            if crash.kill_caller(self.client_address, self.connection.getsockname()):
                return
        self._reply(json.dumps(entry))

    def _reply(self, text: str, content_type: str = "application/json") -> None:
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)
