"""Commands on the installation as a whole."""

import contextlib
from collections.abc import Callable, Iterator

from django import db
from django.conf import settings

from console import startup
from console.cli.commands import progress
from console.cli.doctor import services, work
from console.cli.doctor.findings import Finding, failed
from console.install import schema
from console.install.embedded.errors import EmbeddedError
from ledger.errors import StartupError
from ledger.format.events import Damaged
from ledger.store import keyfile

DoctorCheck = Callable[[], Iterator[Finding]]

# Each check, and the one that must have run to its end before it can.
_CHECKS: dict[str, tuple[DoctorCheck, str]] = {
    "migrations": (services.migrations, "database"),
    "role": (services.role, "migrations"),
    "keys": (services.keys, "migrations"),
    "broker": (services.wake_ups, "migrations"),
    "workers": (work.workers, "keys"),
    "watchdog": (work.watchdog, "migrations"),
    "sealing": (work.sealing, "keys"),
}


def migrate(roles: list[str]) -> None:
    with startup.database():
        schema.migrate(roles, progress.shown)
    where = f"The database in {settings.HOME}" if settings.EMBEDDED else "The database"
    print(f"{where} is up to date. Back up {keyfile.path()}: nothing can be read without it.")
    for role in roles:
        print(f"The role {role} can run Counterfoil, and cannot alter the ledger's tables.")


def doctor() -> int:
    ran, levels = set[str](), set[str]()
    with contextlib.ExitStack() as stack:

        def database() -> Iterator[Finding]:
            startup.require_existing()
            stack.enter_context(startup.database())
            yield from services.database()

        for name, (check, needs) in {"database": (database, ""), **_CHECKS}.items():
            if needs and needs not in ran:
                print(f"{'skipped':8} {name:11} It needs the {needs}.")
                continue
            findings, finished = _run(check)
            ran |= {name} if finished else set()
            for finding in findings:
                levels.add(finding.level)
                print(f"{finding.level:8} {name:11} {finding.words}")
                if finding.fix:
                    print(f"{'':20} {finding.fix}")
    return int("failed" in levels)


def _run(check: DoctorCheck) -> tuple[list[Finding], bool]:
    """Return the check's findings, and whether it ran to its end."""
    found: list[Finding] = []
    try:
        found.extend(check())
    except (StartupError, EmbeddedError) as error:
        fault = failed(str(error))
    except Damaged as damage:
        fault = failed(str(damage), "Run: counterfoil verify")
    except OSError as error:
        fault = failed(f"{error.filename} cannot be read: {error.strerror}.", "Check its owner.")
    except db.Error as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        fault = failed(
            f"The database refused a request: {cause}.",
            "If this role lacks a right, run as the owner: counterfoil migrate --grant ROLE",
        )
    else:
        return found, True
    return [*found, fault], False
