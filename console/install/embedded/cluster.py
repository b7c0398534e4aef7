"""The data folder. It is built under another name, so it is either complete or absent."""

import os
from pathlib import Path

from console.install.embedded.account import SystemUser
from console.install.embedded.child import PostgresProcess
from console.install.embedded.errors import EmbeddedError
from console.install.embedded.layout import DATABASE, ROLE, Layout
from console.install.embedded.locks import Lock
from console.install.embedded.programs import Programs

INITDB_OPTIONS = (
    f"--username={ROLE}",
    "--encoding=UTF8",
    "--locale=C",
    "--auth-local=trust",  # The socket's private folder decides who may connect.
    "--auth-host=reject",
    "--data-checksums",
    "--no-instructions",
)
SINGLE_USER_OPTIONS = ("-c", "exit_on_error=on", "postgres")


def major_version(data: Path) -> int | None:
    if not data.exists():
        return None
    try:
        return int((data / "PG_VERSION").read_text())
    except (FileNotFoundError, ValueError):
        raise EmbeddedError(
            f"{data} has no valid PG_VERSION file, so it is damaged or is not PostgreSQL's data. "
            "Restore it from a backup, or move it away to start with an empty database."
        ) from None


def create(layout: Layout, programs: Programs, account: SystemUser, lock: Lock) -> None:
    account.make_empty(layout.unfinished_data)
    with account.access_to(layout.unfinished_data) as data:

        def run(program: str, *arguments: str, feed: str = "") -> None:
            command = [str(programs.folder / program), *arguments]
            child = PostgresProcess(
                command, account, [data.descriptor, lock.descriptor], layout.log
            )
            if child.finish(feed.encode()) != 0:
                raise child.output.error("The embedded PostgreSQL could not create its data.")

        run("initdb", "-D", data.path, *INITDB_OPTIONS)
        statement = f"CREATE DATABASE {DATABASE}\n"
        run("postgres", "--single", "-D", data.path, *SINGLE_USER_OPTIONS, feed=statement)
    layout.unfinished_data.rename(layout.data)
    for folder in (layout.root, layout.home):  # Make the new names survive a power cut.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
