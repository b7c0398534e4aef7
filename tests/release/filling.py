"""What is put in an installation before it is frozen."""

import json
import signal

from tests.support.waiting import until

WAYS = {
    "approval": "approval",
    "secret": "approval",
    "key": "approval",
    "doubt": "reconciliation",
    "stop": "stop",
    "signal": "signal",
    "question": "question",
    "children": "children",
    "undo": "signal",
}
POLICY = """
default = "allow"

[[rule]]
name = "by-finance"
tool = "ruled"
when = "line != 'free'"
then = "ask"
stages = [{ groups = "finance" }]

[[rule]]
name = "not-too-many"
tool = "pay"
cap = { over = 1000, window = "24h" }
then = "deny"
"""
ROLES = {"operator": "admin", "first": "approver", "second": "approver", "remote": "service"}


class Filler:
    """The people of a running installation, who leave something of every kind in it."""

    def __init__(self, site):
        self.site = site
        site.run("migrate")
        site.run("group", "add", "finance", "--role", "approver")
        for name, role in ROLES.items():
            groups = ["--group", "finance"] if role == "approver" else []
            site.run("user", "add", name, "--role", role, *groups)
        self.tokens = {name: site.run("token", "add", name) for name in ROLES}
        site.start()
        self.api, self.first, self.second = (site.client(self.tokens[n]) for n in [*ROLES][:3])
        self.api.post("/policy", {"source": POLICY})
        self.api.post("/stops", {"tool": "held", "reason": "It is kept for the test."})

    def start(self, name, way, *state):
        return self.reach(self.api.start("case", name=name, way=way)["id"], *state)

    def reach(self, id, status, waiting_for=None):
        def has_come():
            task = self.api.get(f"/tasks/{id}")
            return (task["status"], task["waiting_for"]) == (status, waiting_for)

        until(has_come, f"{id} to be {status}")
        return id

    def decide(self, task, verb="approve", by=None, **body):
        by = by or self.first
        [request] = until(lambda: by.all("/approvals", task=task, status="pending"), "a request")
        by.post(f"/approvals/{request['id']}/{verb}", {"digest": request["digest"], **body})
        return task

    def add_history(self):
        api, site, start, reach = self.api, self.site, self.start, self.reach
        start("done", "none", "completed")
        start("erased", "none", "completed")
        start("found", "readback", "completed")
        reach(self.decide(start("approved", "rule", "waiting", "approval")), "completed")
        edited = start("edited", "rule", "waiting", "approval")
        self.decide(edited, "edit", changes={"line": "edited anew"}, reason="It was misspelt.")
        reach(self.decide(edited, by=self.second), "completed")
        rejected = start("rejected", "rule", "waiting", "approval")
        reach(self.decide(rejected, "reject", reason="Not yet."), "failed")
        reach(api.post(f"/tasks/{rejected}/retry", {}, 201)["id"], "waiting", "approval")
        resolved = start("resolved", "doubt", "waiting", "reconciliation")
        give_verdict(api, resolved, "resolved")
        reach(resolved, "completed")
        signalled = start("signalled", "signal", "waiting", "signal")
        api.post(f"/tasks/{signalled}/signals", {"name": "go", "value": [1, "two"]})
        api.post(f"/tasks/{reach(signalled, 'completed')}/judge", {"right": True})
        site.run("erase", "--subject", "erased@example.org", "--confirm", "--reason", "Asked for.")
        site.run("hold", "place", "--subject", "done@example.org", "--reason", "A claim.")
        site.run("rotate", "signing"), site.run("rotate", "encryption")

    def add_waiting(self):
        api, start, reach = self.api, self.start, self.reach
        ids = {way: start(way, way, "waiting", why) for way, why in WAYS.items()}
        self.decide(ids["approval"])
        api.post(f"/tasks/{ids['undo']}/cancel")
        reach(ids["undo"], "waiting", "approval")
        start("follower", "key", "waiting", "key")
        start("turn", "turn", "completed")
        start("budget", "budget", "blocked")
        api.post(f"/tasks/{start('paused', 'signal', 'waiting', 'signal')}/pause")
        api.post(f"/tasks/{start('killed', 'signal', 'waiting', 'signal')}/kill")
        reach(api.start("counter", left=40)["id"], "waiting", "signal")
        self.site.enter_remote_task(self.tokens["remote"])
        start("flight", "flight", "running")
        until(lambda: "flight" in self.site.books, "the call in flight")
        start("timer", "timer", "waiting", "timer")

    def store(self):
        api, site = self.api, self.site
        site.watchdog.stop()
        site.worker.stop(signal.SIGKILL)
        tick = {"agent": "ticker", "name": "often", "cron": "* * * * *", "zone": "UTC"}
        api.post("/schedules", tick | {"input": {"region": "north"}}, 201)
        hook = {"name": "paused", "url": "http://127.0.0.1:9/", "enabled": False}
        secret = api.post("/webhooks", hook, 201)["secret"]
        api.start("case", name="queued", way="none")
        site.run("export", "bundle.zip")
        api.start("case", name="unsealed", way="none")
        site.sql("DELETE FROM workers_process")  # It names the machine.
        site.postgres("pg_dump", "--format=custom", "--file=database.dump")
        facts = {"key": site.run("key", "--all").split()[0], "tokens": self.tokens, "hook": secret}
        (site.folder / "test-credentials.json").write_text(json.dumps(facts, indent=2) + "\n")


def give_verdict(api, task, result):
    [doubt] = api.all("/intents", status="in_doubt", task=task)
    verdict = {"attempt": 1, "verdict": "happened", "result": result, "reason": "In the books."}
    api.post(f"/intents/{doubt['id']}/resolve", verdict)
