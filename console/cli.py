"""The `counterfoil` command: its flags, and the one place where errors become messages."""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable

from ledger.errors import Refusal, StartupError

# Everything slow is imported later, so that `--help` is quick and an early Ctrl-C is quiet.

REFUSED = 1
COULD_NOT_RUN = 2


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (number := int(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")

    return read


def _port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=_whole_number(1, 65535), default=8000, metavar="N", help="default: 8000"
    )


def _app(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--app",
        dest="apps",
        action="append",
        required=True,
        metavar="MODULE",
        help="a module that defines agents, found from the current folder; may repeat",
    )
    parser.add_argument(
        "--concurrency",
        type=_whole_number(1, 256),
        default=4,
        metavar="N",
        help="how many tasks may run at once; default: 4",
    )


def _host(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="where to listen; default: loopback")


def _quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="log only warnings and errors")


def _name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the account's name")


def _roles(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--role",
        dest="roles",
        action="extend",
        nargs="+",
        required=True,
        metavar="ROLE",
        help="viewer, approver, operator, auditor, admin or service; may repeat",
    )
    parser.add_argument(
        "--agent",
        dest="agents",
        action="append",
        default=[],
        metavar="AGENT",
        help="grant the roles on this agent only; may repeat",
    )


Flags = Callable[[argparse.ArgumentParser], None]

# Each command's function in `console.commands`, which takes its flags by name; its help; its flags.
COMMANDS: dict[str, tuple[str, str, list[Flags]]] = {
    "demo": ("everything.demo", "Run everything, with sample agents and data.", [_port]),
    "up": ("everything.up", "Migrate, then run everything for your agents.", [_app, _port]),
    "migrate": ("upkeep.migrate", "Create or upgrade the database.", []),
    "web": ("parts.web", "Serve the pages and the API.", [_port, _host, _quiet]),
    "worker": ("parts.worker", "Run your agents' tasks.", [_app, _quiet]),
    "watchdog": ("parts.watchdog", "Watch leases, deadlines and timers.", [_quiet]),
    "user add": ("accounts.add", "Add an account, and print a link to it.", [_name, _roles]),
    "user link": ("accounts.link", "Print a new link that sets a password.", [_name]),
    "token add": ("accounts.token", "Print a new API token for an account.", [_name]),
    "verify": ("upkeep.verify", "Check the ledger. Exit 0 intact, 1 not, 2 could not check.", []),
}
GROUPS = {"user": "Manage accounts.", "token": "Manage API tokens."}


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
    module, function = options.pop("handler").split(".")

    def run() -> int | None:
        from console import environment, startup

        if function == "demo" and not os.environ.get("COUNTERFOIL_HOME", "").strip():
            os.environ["COUNTERFOIL_HOME"] = str(environment.default_home(environment.DEMO))
        startup.load_django(quiet=options.pop("quiet", False))
        handler = getattr(importlib.import_module(f"console.commands.{module}"), function)
        return handler(**options)  # type: ignore[no-any-return]

    return _explaining_errors(run)


def manage() -> int:
    """Our commands, or else Django's."""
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
    from console.embedded import EmbeddedError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    try:
        return run() or 0
    except (Refusal, StartupError, EmbeddedError) as error:
        print(f"counterfoil: {error}", file=sys.stderr)
        return REFUSED if isinstance(error, Refusal) else COULD_NOT_RUN
    except KeyboardInterrupt:
        return 130
