"""The commands and flags for checks, exports, proofs, keys and restores."""

import argparse

from console.cli.flags.base import Command, task_id, whole_number

_COUNT = whole_number(1, 2**53 - 1)


def _bundle(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", nargs="?", metavar="BUNDLE", help="an export; default: the live ledger")
    add(
        "--key",
        dest="keys",
        action="append",
        default=[],
        metavar="KEY",
        help="the verifier key that you trust, or a file that holds it; may repeat",
    )
    add("--checkpoint", dest="kept", metavar="FILE", help="one that you kept, of the same log")
    add("--proof", metavar="FILE", help="a consistency proof, if that is outside the bundle")
    add("--report", metavar="FOLDER", help="write the report again, from the evidence alone")
    add("--max-gib", type=_COUNT, metavar="N", help="the most it may unpack to; default: 16")


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT.zip", help="the file to write")
    add("--since", dest="start", metavar="WHEN", help="a day in UTC, or a time with its offset")
    add("--until", dest="end", metavar="WHEN", help="the last day, or the time just after it")
    add("--agent", dest="agents", action="append", default=[], metavar="AGENT", help="may repeat")
    add("--task", type=task_id, metavar="ID", help="an extract of this one task")
    add("--force", action="store_true", help="replace the file if it exists")


def _every(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", dest="every", action="store_true", help="each key, oldest first")


def _event(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", type=task_id, metavar="TASK", help="the task's id")
    parser.add_argument("seq", type=_COUNT, metavar="SEQ", help="the event's number in the task")


def _sizes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old_size", type=_COUNT, metavar="OLD", help="an earlier checkpoint's size")
    parser.add_argument("size", type=_COUNT, nargs="?", metavar="NEW", help="default: the latest")


def _prepare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prepare", action="store_true", help="only add the key, to copy to other machines first"
    )


def _restore(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--reason", required=True, help="which backup, and why; kept in the ledger")
    add("--force", action="store_true", help="even if nothing here shows the restore")


def _close_restore(parser: argparse.ArgumentParser) -> None:
    why = "how you know that no call will be repeated; kept in the ledger"
    parser.add_argument("--reason", required=True, help=why)


COMMANDS: dict[str, Command] = {
    "verify": (
        "audit.verify",
        "Check the ledger or a bundle. Exit 0 intact, 1 not, 2 could not check.",
        [_bundle],
    ),
    "export": ("exports.export", "Write an audit bundle.", [_export]),
    "key": ("audit.key", "Print the public verifier key.", [_every]),
    "checkpoint": ("audit.checkpoint", "Seal what is waiting, and print the checkpoint.", []),
    "proof inclusion": ("audit.inclusion", "Print the proof that an event is sealed.", [_event]),
    "proof consistency": ("audit.consistency", "Print the proof that the log only grew.", [_sizes]),
    "rebuild": ("audit.rebuild", "Restore the query tables from the events.", []),
    "rotate signing": ("audit.rotate_signing", "Change the key that signs checkpoints.", []),
    "rotate encryption": ("audit.rotate_encryption", "Change the key for payloads.", [_prepare]),
    "restore accept": ("audit.accept_restore", "Go on from a restored backup.", [_restore]),
    "restore close": (
        "audit.close_restore",
        "Send calls as usual again after a restore or a failover.",
        [_close_restore],
    ),
}
GROUPS = {
    "proof": "Print proofs about the log.",
    "rotate": "Change a key.",
    "restore": "Deal with a database that was restored from a backup.",
}
