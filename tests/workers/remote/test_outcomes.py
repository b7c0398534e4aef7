"""An outcome is kept even when the web server cannot read its task's history."""

import httpx
import pytest

import counterfoil as cf
from ledger.models import Intent, Task
from tests.support.api import in_process
from tests.support.remote import service_token
from tests.support.tasks import tamper
from tests.support.waiting import unique
from workers.remote import caller


@cf.tool(name=unique("damage"))
def damage(task: str) -> str:
    """Remove the task's parts, and have the next request reach a server that has not cached it."""
    tamper("DELETE FROM ledger_part WHERE chain = %s", task)
    caller._cache.clear()
    return "sent"


def test_an_outcome_is_recorded_although_its_task_is_then_blocked_as_damaged(ledger, order):
    http = httpx.Client(transport=httpx.MockTransport(in_process))
    client = cf.Client("http://127.0.0.1", service_token(), http=http)
    with pytest.raises(cf.Blocked), client.task(unique("remote"), key=order, wait=False) as task:
        damage(task.id)
    assert Task.objects.get(id=task.id).blocked == "damaged"
    assert Intent.objects.get(task=task.id).status == "succeeded"
