"""The books as a page, where a person can check a call in doubt. Every value is escaped."""

from collections.abc import Iterable
from html import escape

from console.demo.shop.books import FIELDS, Books

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>The demo shop's books</title>
<style>
  :root { color-scheme: light dark; font: 14px/1.5 system-ui, sans-serif; }
  body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
  table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { padding: 8px; border-bottom: 1px solid #8886; text-align: left; }
</style>
<main>
<h1>The demo shop's books</h1>
<p>What the shop really did, newest first. It would pay a repeated request again.
<a href="/">Refresh</a> · <a href="/statement.csv" download>Download the statement</a></p>
"""


def render(books: Books) -> str:
    return _HEAD + "".join(_section(books, book) for book in FIELDS) + "</main>\n"


def _section(books: Books, book: str) -> str:
    entries = books.find(book, {})
    heading = f"<h2>{book.capitalize()} ({len(entries)})</h2>\n"
    if not entries:
        return f"{heading}<p>None yet.</p>\n"
    names = _row("th", (name.capitalize() for name in entries[0]))
    rows = "".join(_row("td", entry.values()) for entry in reversed(entries))
    return f'{heading}<table id="{book}">\n{names}{rows}</table>\n'


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"
