"""Starts a command that runs hosted agents' code with the installation's hash seed."""

import contextlib
from collections.abc import Iterator

from console import startup
from counterfoil.supervision import hash_seed
from ledger.errors import StartupError
from ledger.store import keyfile
from workers.hash_seed import seed_of


@contextlib.contextmanager
def ledger() -> Iterator[None]:
    """Like `startup.ledger`, but first restart this command if its hash seed is wrong."""
    # Doing it before the database is opened saves starting the embedded one twice. If the keys
    # cannot be read, `startup.ledger` has the better explanation.
    with contextlib.suppress(StartupError):
        if keyfile.path().exists():
            hash_seed.restart_unless_seeded(seed_of(keyfile.read_or_make()))
    with startup.ledger():
        hash_seed.restart_unless_seeded(seed_of(keyfile.keys()))
        yield


def environment() -> dict[str, str]:
    """This process's environment, with the installation's seed."""
    return hash_seed.environment(seed_of(keyfile.keys()))
