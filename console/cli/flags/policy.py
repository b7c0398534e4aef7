"""The commands and flags for the policy and the emergency stop."""

import argparse
from uuid import UUID

from console.cli.flags.base import Command, whole_number

_VERSION = whole_number(0, 2**31 - 1)


def _file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a policy in TOML, or - for standard input")


def _based_on(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--based-on", type=_VERSION, metavar="N", help="refuse unless version N is in force"
    )


def _version(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", type=_VERSION, metavar="N", help="default: the one in force")


def _limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=whole_number(1, 10_000),
        default=1000,
        metavar="N",
        help="how many of the latest calls to try; default: 1000",
    )


def _scope(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", help="stop only this agent; default: every agent")
    parser.add_argument("--tool", help="stop only this tool; default: every tool")
    parser.add_argument("--reason", required=True, help="why; kept in the ledger")


def _stop(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", type=UUID, metavar="ID", help="as `counterfoil stop list` prints it")
    parser.add_argument("--reason", default="", help="why; kept in the ledger")


COMMANDS: dict[str, Command] = {
    "policy apply": ("policy.apply", "Put a policy in force.", [_file, _based_on]),
    "policy dump": ("policy.dump", "Print the policy as TOML.", [_version]),
    "policy try": ("policy.trial", "Show what a policy would have changed.", [_file, _limit]),
    "stop engage": ("policy.engage", "Let no new attempt start. Prints the stop's id.", [_scope]),
    "stop list": ("policy.list_stops", "List the stops in force.", []),
    "stop lift": ("policy.lift", "Lift a stop, so that its work resumes.", [_stop]),
}
GROUPS = {"policy": "Manage the rules for tool calls.", "stop": "Use the emergency stop."}
