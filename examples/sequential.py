"""The sequential pattern: each agent takes what the one before it made."""

import counterfoil as cf
from examples.mail import send_mail


@cf.agent
def extractor(text: str) -> list[int]:
    return [int(word) for word in text.split() if word.isdecimal()]


@cf.agent
def reporter(amounts: list[int]) -> int:
    send_mail("finance@example.org", f"Expenses come to {sum(amounts)}")
    return sum(amounts)


@cf.agent
def expenses(text: str = "Taxi 30 and lunch 12") -> int:
    amounts = cf.join(cf.spawn(extractor, text=text))
    return cf.join(cf.spawn(reporter, amounts=amounts))
