"""A client and a server of different releases, and clients that are written by hand."""

import json
from decimal import Decimal
from typing import get_args
from uuid import uuid4

import httpx
import pytest

import counterfoil as cf
from counterfoil.protocol import messages
from ledger.format.state import TaskStatus, WaitingFor
from ledger.models import Intent
from tests.support.api import Api
from tests.support.tasks import approve
from tests.support.waiting import unique

RELEASE_0_1_TICKET = f"WyIwLzAvMSIsIDFd.{'0f' * 16}"


class HandWrittenClient:
    """Holds a new task, and sends only the fields that a test gives it."""

    def __init__(self):
        self.api, self.holder = Api.holding("service"), {"holder": str(uuid4())}
        claim = self.holder | {"agent": unique("remote"), "key": "1"}
        self.task = self.api.post("/remote/claim", claim)["task"]
        self.call = {"address": "0/0/1", "name": unique("pay")}

    def post(self, route, body, status=200, ignorable=None):
        headers = {messages.IGNORABLE_HEADER: ignorable} if ignorable else {}
        return self.api.post(f"/remote/{self.task}/{route}", self.holder | body, status, headers)


@pytest.fixture
def caller(ledger):
    return HandWrittenClient()


def test_the_server_ignores_a_later_field_that_the_client_calls_ignorable(caller):
    later = {"trace": "a", "retry": {"attempts": 2, "jitter": 0.1}}
    assert caller.post("intent", caller.call | later, ignorable="trace, jitter")["do"] == "run"


def test_a_field_that_the_server_knows_is_never_ignored(caller):
    gated = caller.call | {"approval": {"quorum": 1}}
    assert caller.post("intent", gated, ignorable="approval")["do"] == "wait"


@pytest.mark.parametrize("ignorable", [None, "trace"])
@pytest.mark.parametrize("misspelt", [{"aproval": {}}, {"Key": "1"}, {"approval": {"qorum": 2}}])
def test_a_misspelt_field_is_refused_and_nothing_is_granted(caller, misspelt, ignorable):
    assert caller.post("intent", caller.call | misspelt, 400, ignorable)["code"] == "invalid_field"
    assert not Intent.objects.filter(task=caller.task).exists()


def test_the_sdk_works_with_a_server_that_has_more_fields_and_with_one_that_has_fewer(
    remote, proxy, code, target, order, monkeypatch
):
    def of_another_release(path, body, headers, handle=proxy.handle):
        request = json.loads(body) | {"trace": "a"}
        reply = handle(path, json.dumps(request).encode(), headers).json()
        for part in (reply, reply.get("standing", {})):
            part["region"] = "north"
            if part.get("waiting_for"):
                part["waiting_for"] = "weather"
        return httpx.Response(200, json=reply)

    def enter():
        with cf.Client(proxy.url, remote.token).task(remote.agent, key=order, wait=False) as task:
            task.result = code.TOOLS["gated"](order, code.quote(order, Decimal(250)))

    monkeypatch.setattr(messages, "IGNORABLE_FIELDS", (*messages.IGNORABLE_FIELDS, "trace"))
    proxy.handle = of_another_release
    with pytest.raises(cf.Pending, match="weather"):
        enter()
    approve(remote.run(order).pending_approval())
    enter()
    assert [remote.run(order).result()] == target.refunds[order]


def test_the_sdk_runs_nothing_on_an_instruction_that_it_does_not_know(
    remote, proxy, code, target, order
):
    def of_a_later_release(path, body, headers, handle=proxy.handle):
        reply = handle(path, body, headers).json()
        return httpx.Response(200, json=reply | ({"do": "rehearse"} if "do" in reply else {}))

    proxy.handle = of_a_later_release
    task = cf.Client(proxy.url, remote.token).task(remote.agent, key=order)
    with pytest.raises(cf.Error, match="answered 'rehearse'"), task:
        code.TOOLS["plain"](order, Decimal(1))
    assert target.passed[order] == []


def test_text_that_is_not_unicode_does_not_stop_a_failure_being_recorded(remote, order):
    with pytest.raises(ValueError, match="bad"), remote.task(order):
        raise ValueError("bad \ud800")
    assert remote.run(order).row.status == "failed"


def test_a_ticket_from_before_an_upgrade_is_replaced_and_not_believed(caller):
    hooked = caller.call | {"hooks": ["before"], "approval": {}}
    assert caller.post("intent", hooked)["do"] == "prepare"
    again = caller.post("intent", hooked | {"hook": {"ticket": RELEASE_0_1_TICKET}})
    assert again["do"] == "prepare"
    waiting = caller.post("intent", hooked | {"hook": {"ticket": again["ticket"]}})
    assert caller.post("wait", {"tickets": [RELEASE_0_1_TICKET]}) == {"do": "ask", "after": 0}
    answer = {"ticket": RELEASE_0_1_TICKET, "answer": "absent"}
    assert caller.post("readback", {"answer": answer})["do"] == "ask"
    assert caller.post("wait", {"tickets": [waiting["ticket"]]})["standing"]["status"] == "waiting"


def test_a_ticket_is_refused_if_it_is_changed_or_is_for_another_task_or_purpose(caller):
    ticket = caller.post("intent", caller.call | {"approval": {}})["ticket"]
    for client, route, body in [
        (caller, "wait", {"tickets": [f"A{ticket}"]}),
        (caller, "wait", {"tickets": ["é:é"]}),
        (caller, "readback", {"answer": {"ticket": ticket, "answer": "absent"}}),
        (HandWrittenClient(), "wait", {"tickets": [ticket]}),
    ]:
        assert client.post(route, body, 400)["code"] == "invalid_ticket"


def test_the_schema_lists_the_ledgers_statuses_and_waits():
    fields = messages.RemoteStatus.model_json_schema()["properties"]
    assert fields["status"]["enum"] == list(get_args(TaskStatus))
    assert fields["waiting_for"]["anyOf"][0]["enum"] == list(get_args(WaitingFor))
