"""Figures in words. A percentage is never rounded to 0% or to 100%."""

from workers.health.figures import Figure, FigureReading

NOTHING = "\N{EN DASH}"
_UNITS = ((172_800, 86_400, "days"), (7200, 3600, "h"), (120, 60, "min"), (1, 1, "s"))


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return NOTHING
    if unit == "ratio":
        return _percent(value * 100)
    if unit == "money":
        return f"{value:,.2f}" if value >= 0.1 or value == 0 else _trimmed(f"{value:.6f}")
    size, name = time_unit(value)
    return f"{_trimmed(f'{value / size:,.1f}')}\N{NO-BREAK SPACE}{name}"


def time_unit(seconds: float) -> tuple[float, str]:
    return next(((size, name) for least, size, name in _UNITS if seconds >= least), (0.001, "ms"))


def basis(figure: Figure, reading: FigureReading) -> str:
    """Say what a reading was counted from, such as "3 of 412 runs"."""
    total = reading.count if reading.out_of is None else reading.out_of
    noun = figure.counted.split(",")[total != 1]
    if total == 0:
        return f"No {noun}"
    return (
        f"{total:,} {noun}" if reading.out_of is None else f"{reading.count:,} of {total:,} {noun}"
    )


def _percent(value: float) -> str:
    if 0 < value < 0.01 or 99.99 < value < 100:
        return "<0.01%" if value < 1 else ">99.99%"
    return _trimmed(f"{value:.{1 if 10 <= value <= 99 else 2}f}") + "%"


def _trimmed(number: str) -> str:
    return number.rstrip("0").rstrip(".")
