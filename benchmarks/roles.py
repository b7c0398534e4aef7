"""Times reading an account's roles by our one query, and by guardian's API."""

import os
import statistics
import tempfile
import time
from functools import partial
from uuid import UUID

from console import startup

READINGS = 300


def through_guardian(agents: list[str], id: UUID):
    """Guardian's cheapest use: the account is not loaded, and only its agents are asked about."""
    from django.contrib.auth.backends import ModelBackend
    from guardian.core import ObjectPermissionChecker

    from ledger.models import Account, Agent
    from ledger.store.queries.roles import StoredRoles

    account = Account(id=id)
    held = [(name.partition(".")[2], None) for name in ModelBackend().get_all_permissions(account)]
    if scopes := [Agent(name=name) for name in agents]:
        checker = ObjectPermissionChecker(account)
        checker.prefetch_perms(scopes)
        held += [(role, agent.name) for agent in scopes for role in checker.get_perms(agent)]
    return StoredRoles(id, held, list(account.groups.values_list("name", flat=True)))


def run() -> None:
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    from console.install import schema
    from ledger.access import accounts
    from ledger.access.actors import COMMAND_LINE
    from ledger.store.queries import roles

    schema.migrate()
    for name, agents in (("every-agent", []), ("one-agent", ["refunds"])):
        account = accounts.add(COMMAND_LINE, name, ["operator"], agents)
        ways = {"one query": roles.of_account, "guardian": partial(through_guardian, agents)}
        with CaptureQueriesContext(connection) as queries:
            assert ways["guardian"](account.id).grants == [("operator", (agents or [None])[0])]
        print(f"{name}: guardian makes {len(queries)} queries")
        times: dict[str, list[float]] = {way: [] for way in ways}
        for way in [*ways] * READINGS:
            began = time.perf_counter()
            assert ways[way](account.id).grants
            times[way].append((time.perf_counter() - began) * 1000)
        for way, taken in times.items():
            print(f"  {way:<10} {statistics.median(taken):5.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="counterfoil-benchmark-") as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["COUNTERFOIL_HOME"] = folder
        startup.load_django(quiet=True)
        with startup.database():
            run()
