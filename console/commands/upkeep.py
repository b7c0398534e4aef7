"""Commands on the database as a whole."""

from django.conf import settings

from console import schema, startup
from ledger import keyfile


def migrate() -> None:
    with startup.database():
        schema.migrate()
    where = f"The database in {settings.HOME}" if settings.EMBEDDED else "The database"
    print(f"{where} is up to date. Back up {keyfile.path()}: nothing can be read without it.")
