"""The one error that the embedded database raises."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


class EmbeddedError(Exception):
    """The embedded database cannot be used. The message gives a person the cause and the fix."""


@contextlib.contextmanager
def explaining_os_errors(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EmbeddedError(
            f"The embedded PostgreSQL cannot use {home}: {error}. "
            "Check that it is a folder you can write to, on a disk with free space."
        ) from error
