"""The tool that most of the examples use."""

import counterfoil as cf
from examples import outbox


@cf.tool
def send_mail(to: str, text: str) -> None:
    outbox.write(f"To {to}: {text}")
