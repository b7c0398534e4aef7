"""The commands and flags for retention, legal holds and erasure."""

import argparse
from uuid import UUID

from console.cli.flags.base import Command, Flags, task_id, whole_number


def _period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT")
    how_long = parser.add_mutually_exclusive_group(required=True)
    how_long.add_argument("--days", type=whole_number(1, 36_500), help="after a task ends")
    how_long.add_argument("--forever", dest="days", action="store_const", const=None)


def _scope(*, agents: bool) -> Flags:
    def add(parser: argparse.ArgumentParser) -> None:
        one = parser.add_mutually_exclusive_group(required=True)
        one.add_argument("--task", type=task_id, metavar="ID", help="one task")
        one.add_argument("--subject", help="every task that is labelled with this data subject")
        if agents:
            one.add_argument("--agent", help="every task of this agent")

    return add


def _reason(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", required=True, help="why; kept in the ledger for ever")


def _reason_to_confirm(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", default="", help="why, with --confirm; kept for ever")


def _confirm(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--confirm", action="store_true", help="erase now; it cannot be undone")


def _hold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", type=UUID, metavar="HOLD", help="the hold's id")


COMMANDS: dict[str, Command] = {
    "retention list": ("erasure.list_periods", "Print each agent's retention.", []),
    "retention set": ("erasure.set_period", "Set an agent's retention.", [_period, _confirm]),
    "hold place": ("erasure.place_hold", "Place a legal hold.", [_scope(agents=True), _reason]),
    "hold list": ("erasure.list_holds", "Print the legal holds in force.", []),
    "hold release": ("erasure.release_hold", "Release a legal hold.", [_hold, _reason]),
    "erase": (
        "erasure.erase",
        "Preview the erasure of a task or a data subject, or with --confirm carry it out.",
        [_scope(agents=False), _reason_to_confirm, _confirm],
    ),
}
GROUPS = {
    "retention": "See and set how long payloads are kept.",
    "hold": "Keep tasks from being erased.",
}
