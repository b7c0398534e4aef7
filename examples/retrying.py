"""A task to retry and to fork. It fails until the outbox has a line that says: Printer is on"""

import counterfoil as cf
from examples import outbox


@cf.tool(key="{order}")
def charge(order: str) -> None:
    outbox.write(f"Charged for {order}")


@cf.tool
def print_label(order: str) -> None:
    if "Printer is on" not in outbox.lines():
        raise cf.NotExecuted("The printer is off.")
    outbox.write(f"Printed a label for {order}")


@cf.agent
def shipment(order: str = "1042") -> str:
    charge(order)
    print_label(order)
    return "shipped"
