"""A database that lasts as long as this process. No setting can point it at a real ledger."""

import atexit
import contextlib
import functools
import os
import runpy
import shutil
import tempfile
from unittest import mock

import django
from django.conf import settings

from console import startup
from console.install.embedded.errors import EmbeddedError
from counterfoil.testing import Unavailable
from ledger.errors import StartupError


@functools.cache
def start() -> None:
    if not (settings.configured and getattr(settings, "THROWAWAY", False)):
        _load_django()
    from console.install import schema  # These need a loaded Django.
    from console.testing import storage

    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, settings.HOME, ignore_errors=True)
        try:
            stack.enter_context(startup.database())
            schema.migrate()
        except (EmbeddedError, StartupError) as error:
            raise Unavailable(f"The bench's database could not be started. {error}") from None
        storage.install()
        atexit.register(_stop, os.getpid(), stack.pop_all())


def _stop(owner: int, stack: contextlib.ExitStack) -> None:
    if os.getpid() == owner:
        stack.close()


def _load_django() -> None:
    if settings.configured:
        raise Unavailable(
            "Django is already set up in this process, and a bench needs it for a database of its "
            "own. Run these tests in a process that loads no other Django site."
        )
    # Hide the variables that configure a real installation. The agents may need them afterwards.
    ours = ("COUNTERFOIL_", "DATABASE_URL")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    variables["COUNTERFOIL_HOME"] = tempfile.mkdtemp(prefix="counterfoil-test-")
    with mock.patch.dict(os.environ, variables, clear=True):
        module = runpy.run_module("console.settings")  # Afresh, even if it has been imported.
    chosen = {name: value for name, value in module.items() if name.isupper()}
    # Nothing renews a lease here, and the test's own logging stays as it is.
    settings.configure(
        **chosen | {"THROWAWAY": True, "LEASE_SECONDS": 86_400, "LOGGING_CONFIG": None}
    )
    django.setup()
