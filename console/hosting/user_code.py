"""Imports the modules that define a user's agents, from the current folder."""

import os
import sys
from pathlib import Path

from console.hosting import django_guard
from console.startup import SETTINGS_VARIABLE
from counterfoil.supervision import apps as importing
from counterfoil.supervision.apps import module_name
from ledger.errors import StartupError

SAMPLES = "console.demo."


def host(apps: list[str]) -> None:
    """Import the modules behind the Django guard, for a process that will run their agents."""
    own = [module_name(app) for app in apps if not app.startswith(SAMPLES)]
    django_guard.install({name.partition(".")[0] for name in own})
    load(apps)
    if SETTINGS_VARIABLE in os.environ:  # The guard removed it, so these modules have set it.
        raise StartupError(str(django_guard.DjangoRefused(f"sets {SETTINGS_VARIABLE}")))


def load(apps: list[str]) -> None:
    # Our packages are imported by now, so a folder of the same name here cannot replace them.
    if not all(app.startswith(SAMPLES) for app in apps):
        sys.path.insert(0, str(Path.cwd()))
    modules = [app if app.startswith(SAMPLES) else module_name(app) for app in apps]
    importing.load(modules, reserved=django_guard.OUR_PACKAGES)
