"""Runs the agents of frozen/VERSION until each waits, and stores the installation beside them."""

import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from console.startup import load_django

WAYS = {
    "approval": "approval",
    "secret": "approval",
    "key": "approval",
    "doubt": "reconciliation",
    "stop": "stop",
    "timer": "timer",
    "signal": "signal",
    "question": "question",
    "children": "children",
    "undo": "signal",
}
POLICY = 'default = "allow"'


def fill(site):
    from tests.support.waiting import until

    site.run("migrate")
    people = {"operator": "admin", "first": "approver", "second": "approver", "remote": "service"}
    for name, role in people.items():
        site.run("user", "add", name, "--role", role)
    tokens = {name: site.run("token", "add", name) for name in people}
    site.start()
    api, first = site.client(tokens["operator"]), site.client(tokens["first"])
    api.post("/policy", {"source": POLICY})
    api.post("/stops", {"tool": "held", "reason": "It is kept for the test."})

    def start(name, way, status, waiting_for=None):
        id = api.start("case", name=name, way=way)["id"]
        return reach(id, status, waiting_for)

    def reach(id, *state):
        def has_come():
            task = api.get(f"/tasks/{id}")
            return (task["status"], task["waiting_for"]) == state

        until(has_come, f"{id} to be {state}")
        return id

    def vote(task):
        [request] = first.get("/approvals", task=task, status="pending")["results"]
        first.post(f"/approvals/{request['id']}/approve", {"digest": request["digest"]})

    start("done", "none", "completed")
    start("erased", "none", "completed")
    site.run("erase", "--subject", "erased@example.org", "--confirm", "--reason", "Asked for.")
    site.run("hold", "place", "--subject", "done@example.org", "--reason", "A claim.")
    site.run("rotate", "signing"), site.run("rotate", "encryption")
    ids = {way: start(way, way, "waiting", why) for way, why in WAYS.items() if way != "timer"}
    vote(ids["approval"])
    api.post(f"/tasks/{ids['undo']}/cancel")
    reach(ids["undo"], "waiting", "approval")
    start("follower", "key", "waiting", "key")
    start("turn", "turn", "completed")
    start("budget", "budget", "blocked")
    api.post(f"/tasks/{start('paused', 'signal', 'waiting', 'signal')}/pause")
    api.post(f"/tasks/{start('killed', 'signal', 'waiting', 'signal')}/kill")
    reach(api.start("counter", left=40)["id"], "waiting", "signal")
    site.enter_remote_task(tokens["remote"])
    start("flight", "flight", "running")
    until(lambda: "flight" in site.books, "the call in flight")
    start("timer", "timer", "waiting", "timer")
    site.watchdog.stop()
    site.worker.stop(signal.SIGKILL)
    api.start("case", name="queued", way="none")
    site.run("export", "bundle.zip")
    api.start("case", name="unsealed", way="none")
    site.sql("DELETE FROM workers_process")  # It names the machine.
    site.postgres("pg_dump", "--format=custom", "--file=database.dump")
    facts = {"key": site.run("key", "--all").split()[0], "tokens": tokens}
    (site.folder / "test-credentials.json").write_text(json.dumps(facts, indent=2) + "\n")


def freeze(version):
    from tests.release.site import Site

    frozen = Path(__file__).with_name("frozen") / version
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(frozen / "agents.py", folder := Path(name))
        with Site.at(folder, FREEZING=1, PYTHONDONTWRITEBYTECODE=1) as site:
            fill(site)
        shutil.rmtree(frozen)
        shutil.copytree(folder, frozen, ignore=shutil.ignore_patterns("*.lock", ".*", "port"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as unused:
        os.environ["COUNTERFOIL_HOME"] = unused
        load_django()
        freeze(sys.argv[1])
