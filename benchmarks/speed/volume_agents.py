"""Two equal tools for `volume.caps`. They differ only in how many calls their windows hold."""

import counterfoil as cf

RATE = cf.Rate(1_000_000, per=24 * 3600)


@cf.tool(rate=RATE)
def quiet(customer: str, amount: int) -> None:
    pass


@cf.tool(rate=RATE)
def busy(customer: str, amount: int) -> None:
    pass


@cf.agent
def paying(tool: str, customer: str, calls: int) -> None:
    for number in range(calls):
        {"quiet": quiet, "busy": busy}[tool](customer, 1 + number)
