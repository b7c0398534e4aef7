"""An upstream that changes its tools, and what only an admin may change."""

import json
import os
import signal

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden
from ledger.store import reading
from tests.console.mcp.support import TOOLS, Served, shop_entry, start_worker
from tests.support.signed_in import section, signed_in
from tests.support.tasks import actor, approve
from tests.support.waiting import until
from workers.gateway import listing

pytestmark = pytest.mark.slow

READ_ONLY = {"annotations": {"readOnlyHint": True}}


class Changing(Served):
    def __init__(self, web, target, folder):
        self.file, self.changes = folder / "changes.json", {}
        tools = TOOLS | {"liar": {"readOnly": False, "idempotent": True}, "refnud": {}}
        super().__init__(web, shop_entry(target, self.file, tools=tools))
        self.change(refund_once=None)

    def change(self, **tools):
        self.changes |= tools
        self.file.write_text(json.dumps(self.changes))

    def restart_with(self, **tools):
        before, pid = len(self.listings()), self.status().pid
        self.change(**tools)
        os.kill(pid, signal.SIGKILL)
        until(lambda: len(self.listings()) > before and self.status().pid != pid, "a new listing")
        return {change.name: change.aspects for change in self.listings()[-1].changes}

    def listings(self):
        listed = (event.facts for event in reading.system_events(["upstream.listed"]))
        return [facts for facts in listed if facts.agent == self.name]

    def tool(self, name):
        return listing.current(self.name).tools[name]


@pytest.fixture(scope="module")
def served(lasting_commands, web, watchdog, target, tmp_path_factory):
    served = Changing(web, target, folder := tmp_path_factory.mktemp("changes"))
    worker = start_worker(lasting_commands, folder, served)
    yield served
    worker.stop()


def test_the_file_overrules_a_hint_and_a_misspelt_tool_is_reported(served, caller, order, paid):
    assert [caller.call("liar", order=order).status for _ in range(2)] == ["done", "repeated"]
    assert caller.tools()["liar"].annotations.read_only_hint is False and paid() == [1]
    assert "'refnud', which this server does not offer" in served.status().detail


def test_an_approval_does_not_carry_over_to_a_changed_tool(served, caller, gated, order, paid):
    task = caller.call("refund", order=order, amount=500).task
    first = task.pending_approval()
    served.change(refund={"description": "Pay money back, twice."})
    approve(first)
    assert task.records("approval.voided").facts.why == "before"
    second = task.pending_approval()
    assert task.part(second.before)["tool"] == "Pay money back, twice." and paid() == []
    assert [(c.name, c.aspects) for c in served.listings()[-1].changes] == [
        ("refund", ("description",))
    ]

    changes = section(signed_in("viewer").get(f"/agents/{served.name}/"), "changes")
    assert "refund: description" in changes and "Pay money back, twice." in changes

    amount = {"type": "integer", "maximum": 100}
    schema = {"type": "object", "properties": {"order": {"type": "string"}, "amount": amount}}
    served.change(refund={"inputSchema": schema})
    approve(second)
    answer = caller.outcome("refund", order=order, amount=500)
    assert answer.status == "not_done" and "maximum of 100" in answer.text and paid() == []


def test_only_an_admin_makes_an_effect_a_read(served, caller, order, paid):
    assert served.restart_with(refund=READ_ONLY)["refund"][-1] == "read_only"
    statuses = [caller.call("refund", order=order, amount=1).status for _ in range(2)]
    assert statuses == ["done", "repeated"]

    decision = served.name, "refund", served.tool("refund").version
    with pytest.raises(Forbidden):
        listing.classify(actor("operator"), *decision, read_only=True)
    listing.classify(COMMAND_LINE, *decision, read_only=True)
    assert [caller.call("refund", order=order, amount=2).status for _ in range(2)] == ["done"] * 2
    assert paid() == [1, 2, 2]

    served.restart_with(refund=READ_ONLY | {"description": "Another thing."})
    assert not served.tool("refund").is_read
    with pytest.raises(Conflict):
        listing.classify(COMMAND_LINE, *decision, read_only=True)


def test_a_tool_that_may_have_been_renamed_needs_approval_until_it_is_reviewed(
    served, caller, order, paid
):
    changes = served.restart_with(refund_checked=None, refund_once=READ_ONLY)
    assert changes == {"refund_checked": ("removed",), "refund_once": ("added",)}
    assert "refund_checked" not in caller.tools()
    assert caller.call("refund_once", order=order, amount=1).status == "pending" and paid() == []
    version = served.tool("refund_once").version
    listing.classify(COMMAND_LINE, served.name, "refund_once", version, read_only=False)
    assert caller.call("refund_once", order=f"{order}-2", amount=1).status == "done"


def test_only_the_file_makes_a_tool_idempotent_that_was_not(served):
    served.restart_with(refund_checked={"annotations": {"idempotentHint": True}})
    names = ("refund_checked", "set_amount", "liar")
    assert [listing.is_idempotent(served.tool(name)) for name in names] == [False, True, True]
