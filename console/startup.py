"""Brings a process to where it can use the ledger, or says in one message why it cannot."""

import contextlib
import logging
import os
from collections.abc import Iterator

import django
import psycopg
from django import db
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from console import environment
from console.install.embedded.database import EmbeddedDatabase
from ledger.errors import StartupError
from ledger.store import pooling

OLDEST_POSTGRESQL = 15
SETTINGS_VARIABLE, OUR_SETTINGS = "DJANGO_SETTINGS_MODULE", "console.settings"
WAY_FOR_DJANGO = (
    "Run agents that need Django in your project's own environment, with a runner: "
    "`python -m counterfoil.serve --app MODULE`. See docs/existing-application.md."
)


def load_django(*, quiet: bool = False, hosting: bool = False) -> None:
    """Set Django up with our settings. `hosting` says that the command runs the user's code."""
    from console import logs

    theirs = os.environ.get(SETTINGS_VARIABLE) or OUR_SETTINGS
    if hosting and theirs != OUR_SETTINGS:
        raise StartupError(
            f"{SETTINGS_VARIABLE} is {theirs}, but hosted code cannot use a Django project: in a "
            f"worker, Django is Counterfoil's own. {WAY_FOR_DJANGO} If your agents do not need "
            "it, unset the variable."
        )
    os.environ[SETTINGS_VARIABLE] = OUR_SETTINGS
    django.setup()
    logs.capture_python_reports()
    if theirs != OUR_SETTINGS:
        logs.log.warning("%s is ignored: Counterfoil has its own settings.", SETTINGS_VARIABLE)
    if quiet:
        for package in ("console", "workers"):
            logging.getLogger(package).setLevel(logging.WARNING)


@contextlib.contextmanager
def database() -> Iterator[EmbeddedDatabase]:
    """Connect to the database. The embedded one runs while any process is inside this block."""
    embedded, owner = EmbeddedDatabase(settings.HOME), os.getpid()
    if settings.EMBEDDED:
        embedded.attach()
    try:
        _connect()
        yield embedded
    except db.Error as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise StartupError(f"The database failed or refused a request: {cause}.") from None
    finally:
        if os.getpid() == owner:  # gunicorn's forks leave through here too.
            db.connections.close_all()
            embedded.detach()


@contextlib.contextmanager
def ledger() -> Iterator[None]:
    """Connect to the database, and check that it is migrated and that we have its keys."""
    from console.install import schema  # These need the models, and so a loaded Django.
    from ledger.store import keyfile

    require_existing()
    with database():
        schema.require_migrated()
        keyfile.keys()
        yield


def require_existing() -> None:
    """Refuse a home that has no ledger. Call this before `database`, which would create one."""
    if settings.EMBEDDED and not EmbeddedDatabase(settings.HOME).exists():
        demo = environment.default_home(environment.DEMO)
        hint = f" For the demo's, set COUNTERFOIL_HOME={demo}" if demo.exists() else ""
        raise StartupError(
            f"There is no ledger in {settings.HOME}. Set COUNTERFOIL_HOME or DATABASE_URL to "
            f"reach an existing one, or make one with `counterfoil migrate`.{hint}"
        )


def _connect() -> None:
    named = db.connection.settings_dict["NAME"]
    try:
        # Look for a pool before anything is set on a session.
        if named and not settings.EMBEDDED and pooling.shares_sessions(settings.DATABASE_CONNINFO):
            raise StartupError(
                "DATABASE_URL leads to a connection pool, such as PgBouncer, in transaction or "
                "statement mode. Counterfoil needs sessions of its own, for LISTEN and for locks. "
                "Set pool_mode = session for this database, or connect to PostgreSQL directly."
            )
        db.connection.ensure_connection()
    except (db.OperationalError, psycopg.Error, ImproperlyConfigured) as error:
        cause = str(error).partition("\n")[0].rstrip(".") if named else "it names no database"
        which = "The embedded database" if settings.EMBEDDED else "The database in DATABASE_URL"
        raise StartupError(
            f"{which} cannot be reached ({cause}). Check that the server is running, and that "
            "the address, the database's name, the password and any TLS files are right."
        ) from None
    except db.NotSupportedError:
        major = 0
    else:
        major = db.connection.connection.info.server_version // 10_000
    if major < OLDEST_POSTGRESQL:
        raise StartupError(
            f"The database server is too old. Use PostgreSQL {OLDEST_POSTGRESQL} or later."
        )
