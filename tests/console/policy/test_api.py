"""Policy, stops, stages, edits and failed checks, through the API."""

import pytest

from tests.support.api import Api
from tests.support.tasks import Run, join
from tests.support.waiting import until

RULE = '[[rule]]\nname = "large"\nwhen = "amount > {}"\nthen = "deny"\n'
STAGES = '[[rule]]\nname = "two"\nthen = "ask"\nstages = [{ groups = "managers" }, {}]\n'


@pytest.fixture(scope="module")
def admin(ledger):
    return Api.holding("admin")


def test_a_policy_is_applied_once_and_every_version_can_be_read(admin, policy):
    first = policy(RULE.format(1))
    draft = {"source": "\ufeff" + RULE.format(2).replace("\n", "\r\n"), "based_on": first}
    for changed in (True, False):
        applied = admin.post("/policy", draft)
        assert (applied["version"], applied["changed"]) == (first + 1, changed)
    admin.refused(409, "stale_policy", "POST", "/policy", draft | {"source": RULE.format(3)})
    assert "is empty" in admin.refused(400, "invalid_policy", "POST", "/policy", {"source": "\n"})
    now = admin.get("/policy")
    assert (now["source"], now["actor_name"]) == (RULE.format(2), admin.account.username)
    assert admin.get("/policy", version=first)["source"] == RULE.format(1)
    admin.refused(400, "invalid_parameter", "GET", "/policy", version=first + 2)
    listed = [row["version"] for row in admin.all("/policy/versions", limit=1)]
    assert listed == list(range(first + 1, 0, -1))


def test_a_draft_is_checked_and_tried_and_a_call_names_its_rule(admin, shop, policy, order):
    version, draft = policy(""), {"source": RULE.format(876_542)}
    misspelt = {"source": RULE.format(1).replace("then", "than")}
    detail = admin.refused(400, "invalid_policy", "POST", "/policy/check", misspelt)
    assert "Line 4: there is no key 'than'. Did you mean then?" in detail
    [warning] = admin.post("/policy/check", {"source": "[agent.absent]\ntools = []"})["warnings"]
    assert "no worker has agent absent" in warning
    (earlier := shop.start(order, amount=876_543)).result()
    [change] = admin.post("/policy/try", draft | {"limit": 1})["changes"]
    assert change["intent"] == str(earlier.intent.id)
    assert [change[side]["ruling"]["effect"] for side in ("was", "would")] == ["allow", "deny"]
    assert admin.post("/policy", draft)["version"] == version + 1
    (denied := shop.start(order, amount=876_543)).result()
    assert admin.get(f"/intents/{denied.intent.id}")["ruling"] == change["would"]["ruling"]


def test_a_stop_holds_a_tool_until_it_is_lifted(operator, shop, policy, target, order):
    body = {"tool": "plain" + shop.suffix, "reason": "It pays twice."}
    operator.refused(400, "unknown_tool", "POST", "/stops", body | {"tool": "plian"})
    stop = operator.post("/stops", body)
    assert operator.post("/stops", body) == stop
    [seen] = Api.holding("viewer").all("/stops")
    assert (stop["reason"], seen["omitted"]) == (body["reason"], {"reason": "withheld"})
    task = shop.start(order).reaches("waiting", "stop")
    assert target.requests[order] == []
    assert operator.post(f"/stops/{stop['id']}/lift") == stop
    assert operator.all("/stops") == []
    operator.refused(409, "not_in_force", "POST", f"/stops/{stop['id']}/lift")
    assert [task.result()] == target.refunds[order]


def test_each_stop_stands_until_it_is_lifted(operator, shop, policy, target, order):
    body = {"tool": "plain" + shop.suffix, "reason": "It pays twice."}
    first = operator.post("/stops", body)
    second = Api.holding("operator").post("/stops", body)
    third = operator.post("/stops", body | {"reason": "And the bank is down."})
    assert (second["overlapping"], len(operator.all("/stops"))) == ([first["id"]], 3)
    task = shop.start(order).reaches("waiting", "stop")
    assert [t["id"] for t in operator.all(f"/tasks?agent={shop.agent}&waiting_for=stop")] == [
        str(task.id)
    ]
    assert operator.post(f"/stops/{first['id']}/lift")["overlapping"] == [second["id"], third["id"]]
    task.records("task.suspended", 2)
    assert target.requests[order] == []
    for stop in (second, third):
        operator.post(f"/stops/{stop['id']}/lift")
    assert [task.result()] == target.refunds[order]


def test_stages_go_in_order_and_bar_whom_the_task_runs_for(operator, approver, shop, policy, order):
    policy(STAGES)
    owner, manager = Api.holding("approver"), Api.holding("approver")
    for api in (owner, manager):
        join(api.account, "managers")
    body = {"agent": shop.agent, "input": {"order": order}, "on_behalf_of": "absent"}
    operator.refused(400, "unknown_account", "POST", "/tasks", body)
    task = operator.post("/tasks", body | {"on_behalf_of": owner.account.username}, 201)
    assert task["on_behalf_of_name"] == owner.account.username
    request = approver.get(f"/approvals/{Run(task['id']).pending_approval().id}")
    assert request["barred"] == [task["starter"], task["on_behalf_of"]]
    assert (request["stage"], request["audience"], request["quorum"]) == (1, ["managers"], 2)
    path, vote = f"/approvals/{request['id']}/approve", {"digest": request["digest"]}
    owner.refused(403, "own_task", "POST", path, vote)
    approver.refused(403, "not_asked", "POST", path, vote)
    approver.refused(405, "method_not_allowed", "GET", path, **vote)
    assert manager.post(path, vote)["stage"] == 2
    assert approver.post(path, vote)["status"] == "approved"


def test_an_edited_call_runs_and_its_failed_check_is_acknowledged(
    operator, approver, shop, target, order
):
    target.script(order, "verify", "wrong")
    task, editor = shop.start(order, "hooked", because="It broke."), Api.holding("approver")
    path = f"/approvals/{task.pending_approval().id}"
    first = editor.get(path)
    assert (first["before"], first["explanation"]) == ({"balance": 1000}, "It broke.")
    edit = {"digest": first["digest"], "changes": {"amount": 19.99}, "reason": "Less."}
    editor.refused(400, "invalid_edit", "POST", f"{path}/edit", edit | {"changes": {"tool": "x"}})
    assert editor.post(f"{path}/edit", edit)["status"] == "void"
    approver.refused(409, "superseded", "POST", f"{path}/approve", {"digest": first["digest"]})
    path = f"/approvals/{until(lambda: editor.get(path)['replaced_by'], 'the new request')}"
    second = approver.get(path)
    assert (second["revision"], second["summary"]) == (2, f"Refund 19.99 for {order}")
    editor.refused(403, "own_edit", "POST", f"{path}/approve", {"digest": second["digest"]})
    approver.post(f"{path}/approve", {"digest": second["digest"]})
    task.result()
    assert [refund["amount"] for refund in target.refunds[order]] == ["19.99"]
    [call] = operator.all("/intents", task=str(task.id), flagged="true")
    assert (call["requested"]["amount"], call["verification"]) == ("250.00", "failed")
    path, remedy = f"/intents/{call['id']}/acknowledge", {"reason": "Rebooked."}
    assert operator.post(path, remedy)["flagged"] is False
    operator.refused(409, "not_flagged", "POST", path, remedy)
