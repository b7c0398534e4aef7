from datetime import timedelta
from uuid import uuid4

import counterfoil as cf
from approvals.stops import emergency
from counterfoil._definitions import decorators
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.store import clock
from tests.support.api import Api
from tests.support.signed_in import section, signed_in
from tests.support.tasks import Run
from tests.support.waiting import unique, until
from workers import actions
from workers.engine.tasks import creation
from workers.models import Process


def test_a_worker_is_shown_with_its_task_to_those_who_may_see_it(shop, target, order):
    hold = target.hold(order, "after_effect")
    task, api = shop.start(order), Api.holding("viewer", agents=[shop.agent])
    assert hold.pid
    [worker] = [one for one in api.all("/workers") if one["kind"] == "worker"]
    assert (worker["silent_since"], worker["capacity"]) == (None, 3)
    assert worker["agents"] == {shop.agent: task.row.version}
    assert str(task.id) in [held["id"] for held in worker["tasks"]]
    assert str(task.id) in signed_in("viewer").get("/agents/").text
    hold.release()
    task.result()

    def counted():
        return [tool for tool in api.get(f"/agents/{shop.agent}")["tools"] if tool["calls"]]

    until(counted, "the watchdog to count the call")


def test_backlogs_liveness_and_the_stop(publish, policy):
    name, api = publish(topics=["orders", "returns"], concurrency=2), Api.holding("viewer")
    origin = f.Origin(kind="topic", task=Run.start(name, {}).id, topic="orders")
    for id in (messages := [uuid4(), uuid4()]):
        creation.create(id, COMMAND_LINE.id, creation.definition(name), b"{}", origin=origin)
    actions.pause(COMMAND_LINE, messages[0])
    Process.objects.filter(agents=[name]).update(alive_until=clock.now() - timedelta(seconds=1))
    found = api.get(f"/agents/{name}")
    assert (found["status"], found["concurrency"], found["workers"]) == ("no_worker", 2, [])
    counts = {t: (b["queued"], b["paused"]) for t, b in found["topics"].items()}
    assert counts == {"orders": (1, 1), "returns": (0, 0)} and found["backlog"]["queued"] == 2
    page = signed_in("viewer", agents=[name]).get("/agents/")
    assert f"orders {name} 2" in section(page, "topics") and "Silent" in section(page, "workers")
    emergency.engage(COMMAND_LINE, "Drill.", name)
    assert api.get(f"/agents/{name}")["status"] == "stopped"
    for id in (*messages, origin.task):
        actions.kill(COMMAND_LINE, id, "Done.")


def test_tools_show_their_recovery_limits_and_policy(publish, policy):
    def send(amount: int) -> None:
        pass

    pay = cf.tool(name=unique("pay"), idempotent=True, rate=cf.Rate(10, 60))(send)
    mail = cf.tool(name=unique("mail"), approval=cf.Approval(quorum=2))(send)
    del decorators.tools[pay.name], decorators.tools[mail.name]
    pay.readback(send)
    name = publish(tools=[pay, mail])
    policy(f'[[rule]]\nname = "large"\ntool = "{pay.name}"\nwhen = "amount > 100"\nthen = "ask"')
    page = signed_in("admin").get(f"/agents/{name}/")
    said = section(page, f"tool-{pay.name}")
    assert "Idempotent" in said and "Readback" in said and "10 in any 1 minute" in said
    assert "Rule large, when amount &gt; 100: ask any approver. By default: allow." in said
    assert "A person decides" in (said := section(page, f"tool-{mail.name}")) and "Asks 2" in said
    tools = Api.holding("operator").get(f"/agents/{name}")["tools"]
    assert [tool["recovery"] for tool in tools] == [
        ["person"],
        ["idempotent", "readback", "person"],
    ]
    assert [tool["policy"] for tool in tools] == [None, None]
    assert Api.holding("admin", agents=[name]).get(f"/agents/{name}")["tools"] == []
