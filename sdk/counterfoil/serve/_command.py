"""Reads the runner's flags and environment, and runs its supervisor."""

import argparse
import logging
import os
import sys

from counterfoil.serve._host import RunnerHost
from counterfoil.supervision import apps, hash_seed
from counterfoil.supervision.errors import StartupError
from counterfoil.supervision.supervisor import Supervisor

MAX_CONCURRENCY = 256


def main() -> int:
    options = parser().parse_args()
    _log_to_stderr()
    try:
        modules = [apps.module_name(app) for app in options.app]
        url = _variable("COUNTERFOIL_URL", "the console's address, such as http://127.0.0.1:8000")
        token = _variable("COUNTERFOIL_TOKEN", "a service account's token")
        host = RunnerHost(url, token, modules, options.concurrency)
        hash_seed.restart_unless_seeded(host.join())
        Supervisor(host, options.concurrency).run()
    except StartupError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:  # It was still waiting for the server.
        return 130
    return 0


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m counterfoil.serve",
        description="Run your agents' tasks in this environment, for the Counterfoil server at "
        "COUNTERFOIL_URL, with the token in COUNTERFOIL_TOKEN. If DJANGO_SETTINGS_MODULE is set, "
        "that project is started first.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--app",
        metavar="MODULE",
        action="append",
        required=True,
        help="a module that defines agents; may be repeated",
    )
    parser.add_argument(
        "--concurrency",
        metavar="N",
        type=_concurrency,
        default=4,
        help="how many processes run tasks; default: 4",
    )
    return parser


def _concurrency(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= MAX_CONCURRENCY):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to {MAX_CONCURRENCY}")
    return int(text)


def _variable(name: str, meaning: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise StartupError(f"{name} is not set. Set it to {meaning}.")
    return value


def _log_to_stderr() -> None:
    """Set up only our own logger. The root logger is left for the user's code to configure."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    log = logging.getLogger("counterfoil")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
