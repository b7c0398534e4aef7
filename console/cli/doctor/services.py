"""Checks of the services that Counterfoil needs: the database, its keys and the broker."""

import os
from collections.abc import Iterator
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection

from console.cli.doctor.findings import Finding, failed, ok, warning
from console.install import schema
from ledger.sealing import tree
from ledger.store import keyfile, privileges
from ledger.store.database import query
from workers import broker

_DURABILITY = ("fsync", "full_page_writes")
"""Settings that must be on. Each of our commits turns synchronous_commit on for itself."""
_SERVER = """
SELECT current_setting('server_version'), pg_is_in_recovery(),
       current_setting('transaction_read_only')::bool,
       current_setting('max_connections')::int, (SELECT sum(numbackends) FROM pg_stat_database)
"""
_MACOS_CACHES = """
SELECT version() LIKE '%darwin%' AND current_setting('wal_sync_method') <> 'fsync_writethrough'
"""
_LOOPBACK = ("127.0.0.1", "::1")


def database() -> Iterator[Finding]:
    [(version, is_standby, is_read_only, most, used)] = query(_SERVER)
    link = connection.connection
    tls = link.pgconn.ssl_in_use
    yield ok(
        f"PostgreSQL {version.split()[0]} answers{' over TLS' if tls else ''}, "
        f"with {used} of {most} connections in use."
    )
    if is_standby or is_read_only:
        yield failed("It is a standby, or read-only.", "Point DATABASE_URL at the primary.")
    for name in _DURABILITY:
        if query("SELECT current_setting(%(name)s)", {"name": name}) == [("off",)]:
            yield failed(
                f"{name} is off, so a crash could lose intents and repeat effects.",
                "Turn it on, for the server and for this database and role.",
            )
    if query(_MACOS_CACHES) == [(True,)]:
        yield failed(
            "On macOS this wal_sync_method stops at the drive's cache, so a power cut could lose "
            "intents and repeat effects.",
            "Set wal_sync_method = fsync_writethrough.",
        )
    if used > 0.8 * most:
        yield warning(
            "Few connections are left.",
            "Raise max_connections, or give workers --threads in place of --concurrency.",
        )
    is_local = link.info.host.startswith(("/", "@")) or link.info.hostaddr in _LOOPBACK
    if not is_local and link.info.get_parameters().get("sslmode") != "verify-full":
        yield warning(
            "The server's identity is not checked." if tls else "The connection is not encrypted.",
            "Add ?sslmode=verify-full&sslrootcert=FILE to DATABASE_URL.",
        )


def migrations() -> Iterator[Finding]:
    schema.require_migrated()
    yield ok("The database is up to date.")


def role() -> Iterator[Finding]:
    [(name,)] = query("SELECT session_user::text")
    if settings.EMBEDDED:
        yield ok("The embedded database is private to this home.")
    elif why := privileges.excess(name):
        yield warning(
            f"The role {name} {why}.",
            "Run `counterfoil migrate --grant ROLE` as the owner, and all else as that role.",
        )
    else:
        yield ok(f"The role {name} cannot alter the ledger's tables.")


def keys() -> Iterator[Finding]:
    keyring, path = keyfile.keys(), keyfile.path()
    yield ok(f"{path} holds this ledger's keys.")
    file = path.stat()  # If another account owns it, its group is how this one reads it.
    if file.st_mode & (0o077 if file.st_uid == os.getuid() else 0o007):
        yield warning("Other accounts on this machine have access to it.", f"Run: chmod 600 {path}")
    if tree.head().key not in [signer.key for signer in keyring.signers]:
        yield failed(
            "The signing key was changed on another machine, so nothing can be sealed here.",
            f"Copy that machine's keys.json to {path}.",
        )
    if not os.access(settings.HOME, os.W_OK):
        yield failed(
            "The home cannot be written to, so a restored database would not be noticed here.",
            f"Make {settings.HOME} writable. The key file in it may stay read-only.",
        )


def wake_ups() -> Iterator[Finding]:
    broker.check()
    if not settings.BROKER_URL:
        may = "SELECT has_function_privilege(to_regprocedure(%(function)s), 'EXECUTE')"
        if query(may, {"function": broker.OPEN_QUEUE}) != [(True,)]:
            yield failed(
                "This role cannot use the queues in the database.",
                "Run as the owner: counterfoil migrate --grant ROLE",
            )
            return
    parts = urlsplit(settings.BROKER_URL or "")
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.scheme else "The database"
    try:
        with broker.app().connection_for_write() as link:
            link.ensure_connection(max_retries=0)
            link.channel().close()
    except Exception as error:  # Each client has errors of its own.
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        yield failed(
            f"{name} cannot be used as the broker ({cause}), so work starts seconds late.",
            "Start it, or correct COUNTERFOIL_BROKER_URL. Unset, the database is the broker.",
        )
    else:
        yield ok(f"{name} carries wake-ups.")
