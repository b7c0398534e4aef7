"""A long job that saves its place, so that a replay covers one page and not all of them."""

import counterfoil as cf
from examples.mail import send_mail

READERS = ["a@example.org", "b@example.org", "c@example.org"]


@cf.step
def readers_after(last: str) -> list[str]:
    return [reader for reader in READERS if reader > last][:2]


@cf.agent
def newsletter(last: str = "", sent: int = 0) -> int | cf.Continue:
    page = readers_after(last)
    if not page:
        return sent
    for reader in page:
        send_mail(reader, "This month's news")
    return cf.Continue(last=page[-1], sent=sent + len(page))
