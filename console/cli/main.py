"""The `counterfoil` command, and the one place where errors become messages."""

import argparse
import contextlib
import importlib
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

from console.cli.flags import COMMANDS, GROUPS
from ledger.errors import Refusal, StartupError

# Everything slow is imported later, so that `--help` is quick and an early Ctrl-C is quiet.

REFUSED = 1
COULD_NOT_RUN = 2

# These modules' commands create the ledger, examine it, or have work to do before they open it.
_OPEN_THE_LEDGER_THEMSELVES = ("installation", "launch", "processes")


def parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    root = argparse.ArgumentParser(
        prog="counterfoil",
        description="An operations console, audit ledger and durable runtime for AI agents.",
        allow_abbrev=False,
    )
    root.add_argument("--version", action="version", version=version("counterfoil"))
    menus = {"": root.add_subparsers(metavar="COMMAND", required=True)}
    for words, (handler, summary, flags) in COMMANDS.items():
        group, _, word = words.rpartition(" ")
        if group not in menus:
            parent = menus[""].add_parser(group, help=GROUPS[group], description=GROUPS[group])
            menus[group] = parent.add_subparsers(metavar="COMMAND", required=True)
        command = menus[group].add_parser(
            word, help=summary, description=summary, allow_abbrev=False
        )
        command.set_defaults(handler=handler)
        for add in flags:
            add(command)
    return root


def main() -> int:
    # Every command is safe to kill at any point. Those with work to finish catch the signal later.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    options = vars(parser().parse_args())
    return _explaining_errors(lambda: _run(**options))


def _run(handler: str, quiet: bool = False, **options: Any) -> int | None:
    module, name = handler.split(".")
    if module == "bridge":  # It runs beside a client, where there is no ledger.
        from counterfoil import bridge

        return bridge.run(options["url"].strip())
    if name == "verify":
        if options["bundle"] is not None:
            from console.cli.commands import bundles

            return bundles.verify(**options)
        if any(options.values()):
            raise StartupError("Those options are for a bundle. Name one, or leave them out.")
        options = {}

    from console import environment, startup

    if name == "demo":
        environment.default_to_demo()
    if name == "replay":  # The project is started in a process of its own.
        options["project"] = os.environ.pop(startup.SETTINGS_VARIABLE, None)
    startup.load_django(quiet=quiet, hosting=bool(options.get("apps")))
    commands = importlib.import_module(f"console.cli.commands.{module}")
    function: Callable[..., int | None] = getattr(commands, name)
    if module in _OPEN_THE_LEDGER_THEMSELVES:
        return function(**options)
    with startup.ledger():
        try:
            return function(**options)
        except OSError as error:
            file = error.filename or "A file"
            raise StartupError(f"{file} cannot be used: {error.strerror}.") from None


def manage() -> int:
    """Run `manage.py`: one of our commands if it is named, and otherwise one of Django's."""
    word = sys.argv[1] if len(sys.argv) > 1 else "-h"
    if word.startswith("-") or word in COMMANDS or word in GROUPS:
        return main()

    def run() -> None:
        from django.core.management import execute_from_command_line

        from console import startup

        startup.load_django()
        warnings.filterwarnings("ignore", "Got an error checking a consistent migration history")
        needs_no_data = word in ("help", "makemigrations")
        with contextlib.nullcontext() if needs_no_data else startup.ledger():
            execute_from_command_line()

    return _explaining_errors(run)


def _explaining_errors(run: Callable[[], int | None]) -> int:
    from console.install.embedded.errors import EmbeddedError
    from ledger.format.events import Damaged

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    try:
        return run() or 0
    except (Refusal, StartupError, EmbeddedError) as error:
        _say(str(error))
        return REFUSED if isinstance(error, Refusal) else COULD_NOT_RUN
    except Damaged as damage:
        _say(f"{damage} Run: counterfoil verify")
        return REFUSED
    except KeyboardInterrupt:
        return 130


def _say(why: str) -> None:
    """Print an error, as JSON if this is a long-running process that logs JSON."""
    wants_json = os.environ.get("COUNTERFOIL_LOG_FORMAT", "").strip().lower() == "json"
    if wants_json and sys.argv[1] in ("web", "worker", "watchdog"):
        from console import logs

        record = logging.LogRecord(__name__, logging.CRITICAL, __file__, 0, why, (), None)
        print(logs.JsonFormatter(quoting=False).format(record), file=sys.stderr)
    else:
        print(f"counterfoil: {why}", file=sys.stderr)
