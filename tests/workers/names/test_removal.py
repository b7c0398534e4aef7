"""A mistyped agent's name can be got rid of, whether a role or a worker brought it."""

import pytest

from ledger.access import grants, groups
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Invalid
from ledger.models import Agent
from tests.support.api import Api
from tests.support.signed_in import signed_in
from tests.support.tasks import Run, account
from tests.support.waiting import unique
from workers import actions
from workers.models import Process
from workers.names import managing


def is_listed(name):
    client = signed_in("admin", "auditor")
    pages = ("/tasks/", "/agents/", "/stops/", "/health/", "/audit/", "/audit/integrity/")
    return any(name in client.get(page, follow=True).text for page in pages)


def test_a_name_that_only_roles_had_goes_with_the_last_of_them(publish):
    typo, real = unique("suport"), publish()
    person = account("viewer", agents=[typo, real])
    team = groups.add(COMMAND_LINE, unique("team"), ["viewer"], [typo])
    grants.revoke(COMMAND_LINE, person, "viewer", typo)
    grants.revoke(COMMAND_LINE, person, "viewer", real)
    assert is_listed(typo)
    groups.dissolve(COMMAND_LINE, team.name)
    assert list(Agent.objects.filter(name__in=[typo, real]).values_list("name")) == [(real,)]


def test_a_published_agent_is_removed_once_nothing_needs_it(publish):
    task = Run.start(name := publish(), {})
    with pytest.raises(Conflict, match="a live worker"):
        managing.remove(COMMAND_LINE, name)
    Process.objects.filter(agents=[name]).delete()
    admin = Api.holding("admin")
    admin.refused(409, "agent_in_use", "DELETE", f"/agents/{name}")
    actions.kill(COMMAND_LINE, task.id, "A typo.")
    managing.remove(COMMAND_LINE, name)
    assert name not in [agent["name"] for agent in admin.all("/backlogs")]
    assert [found["id"] for found in admin.all(f"/tasks?agent={name}")] == [str(task.id)]
    with pytest.raises(Invalid, match="No worker has published"):
        Run.start(name, {})
