"""The commands and flags for the names of tools and agents."""

import argparse

from console.cli.flags.base import Command, Flags


def _tool_and_agent(flag: str) -> Flags:
    def add(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("tool", metavar="TOOL")
        parser.add_argument(
            flag, dest="agent", required=True, metavar="AGENT", help="any one agent of that team"
        )

    return add


def _two_tools(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the tool that has the keys")
    parser.add_argument("new", metavar="NEW")


def _agent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT")


COMMANDS: dict[str, Command] = {
    "name list": ("names.list_all", "List the agents and tools, with their owners.", []),
    "name hand-over": (
        "names.hand_over",
        "Give a tool's name to another team's tool, without its keys.",
        [_tool_and_agent("--to")],
    ),
    "name share": (
        "names.share",
        "Say that another agent has the same tool, and so the same keys.",
        [_tool_and_agent("--with")],
    ),
    "name rename": ("names.rename", "Let a renamed tool keep its keys.", [_two_tools]),
    "name separate": ("names.separate", "Say that a new tool is not an old one.", [_two_tools]),
    "name release": ("names.release", "Let other code take an agent's name.", [_agent]),
}
GROUPS = {"name": "See and change who owns the name of a tool or an agent."}
