"""Commands on the database as a whole."""

from django.conf import settings

import ledger.verify
from console import schema, startup
from ledger import keyfile


def migrate() -> None:
    with startup.database():
        schema.migrate()
    where = f"The database in {settings.HOME}" if settings.EMBEDDED else "The database"
    print(f"{where} is up to date. Back up {keyfile.path()}: nothing can be read without it.")


def verify() -> int:
    with startup.ledger():
        report = ledger.verify.verify()
    for damage in report.damage:
        print(f"{damage} [{damage.kind}]")
    if report.damage:
        chains = report.tasks + 1
        print(f"The ledger is NOT intact. Damaged chains: {len(report.damage):,} of {chains:,}.")
        return 1
    print(f"The ledger is intact. Tasks: {report.tasks:,}. Events: {report.events:,}.")
    return 0
