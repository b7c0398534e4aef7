"""The state-driven style: read the state, decide one step, act, save, and exit."""

from datetime import timedelta
from typing import Literal

import counterfoil as cf
from examples.mail import send_mail

State = Literal["new", "billed", "late", "paid", "given_up"]


@cf.agent
def invoice(state: State = "new", reminders: int = 0) -> str | cf.Continue:
    match state:
        case "new":
            send_mail("customer@example.org", "Your invoice")
            state = "billed"
        case "billed":
            paid = cf.wait_for_signal("paid", timeout=timedelta(days=14))
            state = "paid" if paid else "late" if reminders < 2 else "given_up"
        case "late":
            send_mail("customer@example.org", f"Reminder {reminders + 1}")
            state, reminders = "billed", reminders + 1
        case "paid" | "given_up":
            return state
    return cf.Continue(state=state, reminders=reminders)
