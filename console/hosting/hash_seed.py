"""Gives every process that runs hosted agents' code the same hash seed.

Python salts the hashes of strings anew in each process, and a set's order follows them. An agent
that loops over a set would then make its calls in another order when it is replayed. The seed
comes from the root key, which every machine has and which is never rotated. It is not a constant,
since whoever knows the seed can craft input whose keys all collide.
"""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

from console import startup
from ledger.errors import StartupError
from ledger.format.keys import Keyring
from ledger.store import keyfile

log = logging.getLogger(__name__)

VARIABLE = "PYTHONHASHSEED"


@contextlib.contextmanager
def ledger() -> Iterator[None]:
    """Like `startup.ledger`, but first restart this command if its hash seed is wrong."""
    # Doing it before the database is opened saves starting the embedded one twice. If the keys
    # cannot be read, `startup.ledger` has the better explanation.
    with contextlib.suppress(StartupError):
        if keyfile.path().exists():
            _restart_unless_seeded(keyfile.read_or_make())
    with startup.ledger():
        _restart_unless_seeded(keyfile.keys())
        yield


def environment(keys: Keyring | None = None) -> dict[str, str]:
    """This process's environment, with the installation's seed."""
    seed = _seed(keys or keyfile.keys())
    if os.environ.get(VARIABLE, "") not in ("", "random", seed):
        log.warning("%s is ignored: all of an installation's workers use its own seed.", VARIABLE)
    return {**os.environ, VARIABLE: seed}


def _seed(keys: Keyring) -> str:
    # Python takes 32 bits, and 0 would turn the salt off.
    return str(int.from_bytes(keys.mac("hash seed")) % (2**32 - 1) + 1)


def _restart_unless_seeded(keys: Keyring) -> None:
    """Exec this command again, since Python reads the seed only when it starts."""
    if os.environ.get(VARIABLE) == _seed(keys) and not sys.flags.ignore_environment:
        return
    env, command = environment(keys), sys.orig_argv[1:]
    if sys.flags.ignore_environment:
        # Some installers start scripts with -E or -I, under which Python would not read the seed.
        # Leaving out its other variables has the same effect as those flags.
        env = {k: v for k, v in env.items() if k == VARIABLE or not k.startswith("PYTHON")}
        flags = ["-s"] * sys.flags.no_user_site + ["-P"] * sys.flags.safe_path
        module = sys.modules["__main__"].__spec__
        command = [*flags, *(["-m", module.name] if module else sys.argv[:1]), *sys.argv[1:]]
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, *command], env)
