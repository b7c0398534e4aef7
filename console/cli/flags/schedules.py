"""The commands and flags for schedules."""

import argparse

from console.cli.flags.base import Command


def _which(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT")
    parser.add_argument("name", metavar="NAME", help="the schedule's name")


def _timing(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument("--cron", required=required, help="in quotes, such as '30 9 * * MON-FRI'")
    parser.add_argument("--zone", required=required, help="such as Europe/Paris, or UTC")


def _first_timing(parser: argparse.ArgumentParser) -> None:
    _timing(parser, required=True)


def _rest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", metavar="JSON", help="the agent's arguments, or - for standard input"
    )
    parser.add_argument(
        "--missed",
        choices=["latest", "all", "skip"],
        help="which missed ticks run; at first: latest",
    )
    parser.add_argument(
        "--overlap",
        choices=["skip", "wait", "allow"],
        help="what a tick does while the previous task is unfinished; at first: skip",
    )


COMMANDS: dict[str, Command] = {
    "schedule add": ("schedules.add", "Add one. Prints its id.", [_which, _first_timing, _rest]),
    "schedule change": ("schedules.change", "Change what is given.", [_which, _timing, _rest]),
    "schedule list": ("schedules.list_all", "List them, with their next ticks.", []),
    "schedule pause": ("schedules.pause", "Let it start nothing.", [_which]),
    "schedule resume": ("schedules.resume", "Go on from the next tick.", [_which]),
    "schedule remove": ("schedules.remove", "Remove it. Its tasks go on.", [_which]),
}
GROUPS = {"schedule": "Start agents on cron schedules."}
