"""Declares every command and its flags. Nothing here imports Django, so `--help` is quick."""

import argparse
import contextlib
import re
from collections.abc import Callable
from typing import Any
from uuid import UUID

Flag = Callable[[Any], object]
"""Adds an argument to a command's parser."""

COMMANDS: dict[str, tuple[str, str, tuple[Flag, ...]]] = {}
GROUPS = {
    "schedule": "Start agents on cron schedules.",
    "name": "See and change who owns the name of a tool or an agent.",
    "policy": "Manage the rules for tool calls.",
    "stop": "Use the emergency stop.",
    "user": "Manage accounts.",
    "group": "Manage groups.",
    "token": "Manage API tokens.",
    "proof": "Print proofs about the log.",
    "rotate": "Change a key.",
    "restore": "Deal with a database that was restored from a backup.",
    "retention": "See and set how long payloads are kept.",
    "hold": "Keep tasks from being erased.",
}


def command(words: str, function: str, summary: str, *flags: Flag) -> None:
    """`function` is in `console.cli.commands`, and takes each flag as a keyword argument."""
    COMMANDS[words] = function, summary, flags


def flag(name: str, metavar: str | None = None, help: str | None = None, **options: Any) -> Flag:
    """An option or a positional argument, as argparse's `add_argument` takes it."""
    return lambda parser: parser.add_argument(name, metavar=metavar, help=help, **options)


def switch(name: str, help: str, **options: Any) -> Flag:
    return lambda parser: parser.add_argument(name, action="store_true", help=help, **options)


def repeated(name: str, metavar: str, help: str, **options: Any) -> Flag:
    """An option that may repeat. The function gets a list under its plural: `--key` as `keys`."""
    options = {"dest": f"{name[2:]}s", "action": "append", "default": [], **options}
    return flag(name, metavar, help, **options)


def one_of(*flags: Flag) -> Flag:
    def add(parser: argparse.ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group(required=True)
        for add_flag in flags:
            add_flag(group)

    return add


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (number := int(text)) <= most:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")

    return read


def task_id(text: str) -> str:
    """Accept a task's id, or its first digits. The command then looks the task up."""
    with contextlib.suppress(ValueError):
        return UUID(text.strip()).hex
    if re.fullmatch(r"[0-9a-f]{8,31}", start := text.strip().lower().replace("-", "")):
        return start
    raise argparse.ArgumentTypeError(f"{text!r} is not a task's id, or its first 8 characters")


# Installing and running

PORT = flag("--port", "N", "default: 8000", type=whole_number(1, 65535), default=8000)
HOST = flag("--host", help="where to listen; default: loopback", default="127.0.0.1")
QUIET = switch("--quiet", "log only warnings and errors")
_APP = "--app", "MODULE", "a module that defines agents, found from the current folder; may repeat"
APPS = repeated(*_APP, required=True, default=None)
WORK = (
    repeated(*_APP),
    flag("--mcp", "FILE", 'a JSON file of "mcpServers", each of which is served at /mcp/NAME'),
    flag(
        "--mcp-threads",
        "N",
        "how many MCP calls run at once; default: 16",
        type=whole_number(1, 1000),
        default=16,
    ),
)
CAPACITY = (
    flag(
        "--concurrency",
        "N",
        "how many processes run the tasks of --app; default: 4",
        type=whole_number(1, 256),
        default=4,
    ),
    flag(
        "--threads",
        "N",
        "how many tasks each of those runs at once; default: 1",
        type=whole_number(1, 1000),
        default=1,
    ),
)
GRANT = repeated(
    "--grant",
    "ROLE",
    "let this database role run Counterfoil, but not alter its tables; may repeat",
    dest="roles",
)

command("demo", "launch.demo", "Run everything, with sample agents and data.", PORT)
command("up", "launch.up", "Migrate, then run everything for your agents.", *WORK, *CAPACITY, PORT)
command("migrate", "installation.migrate", "Create or upgrade the database.", GRANT)
command("doctor", "installation.doctor", "Check the installation, and say how to fix each fault.")
command("web", "processes.web", "Serve the pages and the API.", PORT, HOST, QUIET)
command("worker", "processes.worker", "Run your agents' tasks.", *WORK, *CAPACITY, QUIET)
command(
    "bridge",
    "bridge.run",
    "Connect a stdio MCP client to the gateway, with the token in COUNTERFOIL_TOKEN.",
    flag("url", "URL", "such as http://127.0.0.1:8000/mcp/NAME"),
)
command("watchdog", "processes.watchdog", "Watch leases, deadlines and timers.", QUIET)
command(
    "replay",
    "replay.replay",
    "List the unfinished tasks that new code would block.",
    APPS,
    flag("--python", "PATH", "for a runner's agents: the interpreter of their own environment"),
    repeated("--env", "NAME=VALUE", "a variable for that interpreter only; may be repeated"),
)

# Schedules

AGENT = flag("agent", "AGENT")
SCHEDULE = AGENT, flag("name", "NAME", "the schedule's name")


def schedule_flags(*, required: bool) -> tuple[Flag, ...]:
    overlap = "what a tick does while the previous task is unfinished; at first: skip"
    return (
        *SCHEDULE,
        flag("--cron", help="in quotes, such as '30 9 * * MON-FRI'", required=required),
        flag("--zone", help="such as Europe/Paris, or UTC", required=required),
        flag("--input", "JSON", "the agent's arguments, or - for standard input"),
        flag(
            "--missed",
            help="which missed ticks run; at first: latest",
            choices=["latest", "all", "skip"],
        ),
        flag("--overlap", help=overlap, choices=["skip", "wait", "allow"]),
    )


command("schedule add", "schedules.add", "Add one. Prints its id.", *schedule_flags(required=True))
command(
    "schedule change", "schedules.change", "Change what is given.", *schedule_flags(required=False)
)
command("schedule list", "schedules.list_all", "List them, with their next ticks.")
command("schedule pause", "schedules.pause", "Let it start nothing.", *SCHEDULE)
command("schedule resume", "schedules.resume", "Go on from the next tick.", *SCHEDULE)
command("schedule remove", "schedules.remove", "Remove it. Its tasks go on.", *SCHEDULE)

# Names of tools and agents

TWO_TOOLS = flag("old", "OLD", "the tool that has the keys"), flag("new", "NEW")

command("name list", "names.list_all", "List the agents and tools, with their owners.")
command(
    "name hand-over",
    "names.hand_over",
    "Give a tool's name to another team's tool, without its keys.",
    flag("tool", "TOOL"),
    flag("--to", "AGENT", "any one agent of that team", dest="agent", required=True),
)
command(
    "name share",
    "names.share",
    "Say that another agent has the same tool, and so the same keys.",
    flag("tool", "TOOL"),
    flag("--with", "AGENT", "any one agent of that team", dest="agent", required=True),
)
command("name rename", "names.rename", "Let a renamed tool keep its keys.", *TWO_TOOLS)
command("name separate", "names.separate", "Say that a new tool is not an old one.", *TWO_TOOLS)
command("name release", "names.release", "Let other code take an agent's name.", AGENT)
command("name remove", "names.remove", "Remove an agent that is mistyped or unused.", AGENT)

# The policy and the emergency stop

POLICY = flag("file", "FILE", "a policy in TOML, or - for standard input")
version = whole_number(0, 2**31 - 1)
BASED_ON = flag("--based-on", "N", "refuse unless version N is in force", type=version)
VERSION = flag("--version", "N", "default: the one in force", type=version)
LIMIT = flag(
    "--limit",
    "N",
    "how many of the latest calls to try; default: 1000",
    type=whole_number(1, 10_000),
    default=1000,
)

command("policy apply", "policy.apply", "Put a policy in force.", POLICY, BASED_ON)
command("policy dump", "policy.dump", "Print the policy as TOML.", VERSION)
command("policy try", "policy.trial", "Show what a policy would have changed.", POLICY, LIMIT)
command(
    "stop engage",
    "policy.engage",
    "Let no new attempt start. Prints the stop's id.",
    flag("--agent", help="stop only this agent; default: every agent"),
    flag("--tool", help="stop only this tool; default: every tool"),
    flag("--reason", help="why; kept in the ledger", required=True),
)
command("stop list", "policy.list_stops", "List the stops in force.")
command(
    "stop lift",
    "policy.lift",
    "Lift a stop, so that its work resumes.",
    flag("id", "ID", "as `counterfoil stop list` prints it", type=UUID),
    flag("--reason", help="why; kept in the ledger", default=""),
)

# Accounts, groups and tokens

ACCOUNT, GROUP = (
    flag("name", "NAME", "the account's name"),
    flag("name", "NAME", "the group's name"),
)
ROLES = (
    repeated(
        "--role",
        "ROLE",
        "viewer, approver, operator, auditor, admin or service; may repeat",
        action="extend",
        nargs="+",
        required=True,
        default=None,
    ),
    repeated("--agent", "AGENT", "hold the roles on this agent only; may repeat"),
)

command(
    "user add",
    "accounts.add",
    "Add an account, and print a link to it.",
    ACCOUNT,
    *ROLES,
    flag("--email", "ADDRESS", "where its mail goes", default=""),
    repeated("--group", "GROUP", "put it in this group; may repeat"),
)
command("user grant", "accounts.grant", "Give an account more roles.", ACCOUNT, *ROLES)
command("user deactivate", "accounts.deactivate", "End an account's sessions and tokens.", ACCOUNT)
command("user reactivate", "accounts.reactivate", "Let an account sign in again.", ACCOUNT)
command("user reset-totp", "accounts.reset_totp", "Remove an account's authenticator app.", ACCOUNT)
command("user reset-passkeys", "accounts.reset_passkeys", "Remove an account's passkeys.", ACCOUNT)
command("user link", "accounts.link", "Print a new link that sets a password.", ACCOUNT)
command(
    "token add",
    "accounts.token",
    "Print a new API token for an account.",
    ACCOUNT,
    flag("--label", "TEXT", "what it is for", default=""),
    flag(
        "--days", "N", "expire it then; by default never, or in 30 under single sign-on", type=int
    ),
    flag("--for", "PERSON", "who will use it, and so cannot approve its MCP calls", dest="person"),
)
command("group add", "accounts.add_group", "Add a group that holds roles.", GROUP, *ROLES)

# Checks, exports, proofs, keys and restores

count = whole_number(1, 2**53 - 1)
ALL_KEYS = switch("--all", "each key, oldest first", dest="every")
PREPARE = switch("--prepare", "only add the key, to copy to other machines first")

command(
    "verify",
    "audit.verify",
    "Check the ledger or a bundle. Exit 0 intact, 1 not, 2 could not check.",
    flag("bundle", "BUNDLE", "an export; default: the live ledger", nargs="?"),
    repeated(
        "--key", "KEY", "the verifier key that you trust, or a file that holds it; may repeat"
    ),
    flag("--checkpoint", "FILE", "one that you kept, of the same log", dest="kept"),
    flag("--proof", "FILE", "a consistency proof, if that is outside the bundle"),
    flag("--report", "FOLDER", "write the report again, from the evidence alone"),
    flag("--max-gib", "N", "the most it may unpack to; default: 16", type=count),
)
command(
    "export",
    "exports.export",
    "Write an audit bundle.",
    flag("out", "OUT.zip", "the file to write"),
    flag("--since", "WHEN", "a day in UTC, or a time with its offset", dest="start"),
    flag("--until", "WHEN", "the last day, or the time just after it", dest="end"),
    repeated("--agent", "AGENT", "may repeat"),
    flag("--task", "ID", "an extract of this one task", type=task_id),
    switch("--force", "replace the file if it exists"),
)
command("key", "audit.key", "Print the public verifier key.", ALL_KEYS)
command("checkpoint", "audit.checkpoint", "Seal what is waiting, and print the checkpoint.")
command(
    "proof inclusion",
    "audit.inclusion",
    "Print the proof that an event is sealed.",
    flag("task", "TASK", "the task's id", type=task_id),
    flag("seq", "SEQ", "the event's number in the task", type=count),
)
command(
    "proof consistency",
    "audit.consistency",
    "Print the proof that the log only grew.",
    flag("old_size", "OLD", "an earlier checkpoint's size", type=count),
    flag("size", "NEW", "default: the latest", type=count, nargs="?"),
)
command("rebuild", "audit.rebuild", "Restore the query tables from the events.")
command("rotate signing", "audit.rotate_signing", "Change the key that signs checkpoints.")
command("rotate encryption", "audit.rotate_encryption", "Change the key for payloads.", PREPARE)
command(
    "restore accept",
    "audit.accept_restore",
    "Go on from a restored backup.",
    flag("--reason", help="which backup, and why; kept in the ledger", required=True),
    switch("--force", "even if nothing here shows the restore"),
)
command(
    "restore close",
    "audit.close_restore",
    "Send calls as usual again after a restore or a failover.",
    flag(
        "--reason",
        help="how you know that no call will be repeated; kept in the ledger",
        required=True,
    ),
)

# A provider's books


def column_pair(name: str, example: str, **options: Any) -> Flag:
    return flag(name, "COLUMN=FIELD", f"as in {example}", **options)


command(
    "match",
    "books.match",
    "Match a provider's statement. Exit 0 if all agree, 1 if not, 2 if it cannot be read.",
    flag("file", "FILE", "the statement, as CSV or xlsx"),
    flag("--tool", help="the tool whose calls it should show", required=True),
    column_pair("--reference", "source_id=result.id, or memo=call.key", required=True),
    column_pair("--amount", "gross=amount", required=True),
    flag("--since", "DAY", "the first day, in UTC, or a time with its offset", default=""),
    flag("--until", "DAY", "the last day, or the time just after it", default=""),
    flag(
        "--scale", "N", "100 if only the tool counts in cents, 0.01 if only the file", default="1"
    ),
    column_pair("--currency", "currency=currency", default=""),
    repeated("--where", "COLUMN=VALUE", "only these rows, or with != all others; may repeat"),
    flag("--date", "COLUMN", "leave out rows with no call that are outside the period", default=""),
    flag("--decimal-mark", "MARK", "if the amounts do not show it", choices=[".", ","], default=""),
    flag("--sheet", "NAME", "if several sheets have the columns", default=""),
    switch("--json", "print every reference, as JSON", dest="as_json"),
)
command(
    "reverse",
    "books.reverse",
    "Record that a call's effect was taken back, and free its business key.",
    flag("call", "CALL", "the call's id", type=UUID),
    flag("--reason", help="how you know; kept in the ledger", required=True),
)

# Retention, legal holds and erasure

TASK = flag("--task", "ID", "one task", type=task_id)
SUBJECT = flag("--subject", help="every task that is labelled with this data subject")
REASON = flag("--reason", help="why; kept in the ledger for ever", required=True)
CONFIRM = switch("--confirm", "erase now; it cannot be undone")
PERIOD = one_of(
    flag("--days", help="after a task ends", type=whole_number(1, 36_500)),
    flag("--forever", dest="days", action="store_const", const=None),
)
HOLD_SCOPE = one_of(TASK, SUBJECT, flag("--agent", help="every task of this agent"))
HOLD = flag("id", "HOLD", "the hold's id", type=UUID)

command("retention list", "erasure.list_periods", "Print each agent's retention.")
command("retention set", "erasure.set_period", "Set an agent's retention.", AGENT, PERIOD, CONFIRM)
command("hold place", "erasure.place_hold", "Place a legal hold.", HOLD_SCOPE, REASON)
command("hold list", "erasure.list_holds", "Print the legal holds in force.")
command("hold release", "erasure.release_hold", "Release a legal hold.", HOLD, REASON)
command(
    "erase",
    "erasure.erase",
    "Preview the erasure of a task or a data subject, or with --confirm carry it out.",
    one_of(TASK, SUBJECT),
    flag("--reason", help="why, with --confirm; kept for ever", default=""),
    CONFIRM,
)
