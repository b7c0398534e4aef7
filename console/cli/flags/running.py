"""The commands and flags for installing and running Counterfoil."""

import argparse

from console.cli.flags.base import Command, whole_number


def _port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=whole_number(1, 65535), default=8000, metavar="N", help="default: 8000"
    )


def apps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--app",
        dest="apps",
        action="append",
        required=True,
        metavar="MODULE",
        help="a module that defines agents, found from the current folder; may repeat",
    )


def _concurrency(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--concurrency",
        type=whole_number(1, 256),
        default=4,
        metavar="N",
        help="how many processes run tasks; default: 4",
    )
    parser.add_argument(
        "--threads",
        type=whole_number(1, 1000),
        default=1,
        metavar="N",
        help="how many tasks each process runs at once; default: 1",
    )


def _host(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="where to listen; default: loopback")


def _grant(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grant",
        dest="roles",
        action="append",
        default=[],
        metavar="ROLE",
        help="let this database role run Counterfoil, but not alter its tables; may repeat",
    )


def _quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="log only warnings and errors")


COMMANDS: dict[str, Command] = {
    "demo": ("launch.demo", "Run everything, with sample agents and data.", [_port]),
    "up": (
        "launch.up",
        "Migrate, then run everything for your agents.",
        [apps, _concurrency, _port],
    ),
    "migrate": ("installation.migrate", "Create or upgrade the database.", [_grant]),
    "doctor": ("installation.doctor", "Check the installation, and say how to fix each fault.", []),
    "web": ("processes.web", "Serve the pages and the API.", [_port, _host, _quiet]),
    "worker": ("processes.worker", "Run your agents' tasks.", [apps, _concurrency, _quiet]),
    "watchdog": ("processes.watchdog", "Watch leases, deadlines and timers.", [_quiet]),
}
GROUPS: dict[str, str] = {}
