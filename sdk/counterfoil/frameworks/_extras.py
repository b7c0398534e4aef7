"""Says what to install when an adapter's library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"counterfoil.frameworks.{extra.replace('-', '_')} needs a library that is missing or "
            f"too old ({error}). Install Counterfoil's extra [{extra}], as in: "
            f"pip install './sdk[{extra}]'",
            name=error.name,
        ) from error
