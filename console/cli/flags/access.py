"""The commands and flags for accounts, groups and tokens."""

import argparse

from console.cli.flags.base import Command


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
        help="hold the roles on this agent only; may repeat",
    )


def _group(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the group's name")


def _details(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--email", default="", metavar="ADDRESS", help="where its mail goes")
    parser.add_argument(
        "--group",
        dest="groups",
        action="append",
        default=[],
        metavar="GROUP",
        help="put it in this group; may repeat",
    )


def _token(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", default="", metavar="TEXT", help="what it is for")
    parser.add_argument(
        "--days",
        type=int,
        metavar="N",
        help="expire it then; by default never, or in 30 under single sign-on",
    )


COMMANDS: dict[str, Command] = {
    "user add": (
        "accounts.add",
        "Add an account, and print a link to it.",
        [_name, _roles, _details],
    ),
    "user grant": ("accounts.grant", "Give an account more roles.", [_name, _roles]),
    "user deactivate": ("accounts.deactivate", "End an account's sessions and tokens.", [_name]),
    "user reactivate": ("accounts.reactivate", "Let an account sign in again.", [_name]),
    "user reset-totp": ("accounts.reset_totp", "Remove an account's authenticator app.", [_name]),
    "user link": ("accounts.link", "Print a new link that sets a password.", [_name]),
    "token add": ("accounts.token", "Print a new API token for an account.", [_name, _token]),
    "group add": ("accounts.add_group", "Add a group that holds roles.", [_group, _roles]),
}
GROUPS = {"user": "Manage accounts.", "group": "Manage groups.", "token": "Manage API tokens."}
