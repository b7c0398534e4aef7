import argparse

from console.usage.base import Command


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


COMMANDS: dict[str, Command] = {
    "user add": ("accounts.add", "Add an account, and print a link to it.", [_name, _roles]),
    "user link": ("accounts.link", "Print a new link that sets a password.", [_name]),
    "token add": ("accounts.token", "Print a new API token for an account.", [_name]),
}
GROUPS = {"user": "Manage accounts.", "token": "Manage API tokens."}
