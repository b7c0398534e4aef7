"""Gives every process that runs an installation's agents the same hash seed.

Python salts the hashes of strings anew in each process, and a set's order follows them. An agent
that loops over a set would then make its calls in another order when it is replayed.
"""

import logging
import os
import sys

log = logging.getLogger("counterfoil")

VARIABLE = "PYTHONHASHSEED"


def environment(seed: str) -> dict[str, str]:
    """This process's environment, with the seed."""
    if os.environ.get(VARIABLE, "") not in ("", "random", seed):
        log.warning("%s is ignored: all of an installation's workers use its own seed.", VARIABLE)
    return {**os.environ, VARIABLE: seed}


def restart_unless_seeded(seed: str) -> None:
    """Exec this command again, since Python reads the seed only when it starts."""
    if os.environ.get(VARIABLE) == seed and not sys.flags.ignore_environment:
        return
    env, command = environment(seed), sys.orig_argv[1:]
    if sys.flags.ignore_environment:
        # Some installers start scripts with -E or -I, under which Python would not read the seed.
        # Leaving out its other variables has the same effect as those flags.
        env = {k: v for k, v in env.items() if k == VARIABLE or not k.startswith("PYTHON")}
        flags = ["-s"] * sys.flags.no_user_site + ["-P"] * sys.flags.safe_path
        module = sys.modules["__main__"].__spec__
        command = [*flags, *(["-m", module.name] if module else sys.argv[:1]), *sys.argv[1:]]
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, *command], env)
