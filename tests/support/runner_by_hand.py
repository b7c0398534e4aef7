"""A runner whose requests a test sends one by one."""

import json
from uuid import uuid4

from counterfoil.hosting import version_of
from tests.support.api import Api

PROCESS = {"host": "here", "pid": 1, "release": "1", "capacity": 1}
BUDGET = dict.fromkeys(["calls", "tokens", "cost_nanos", "running_ms", "repeats"], 10**9)


def document(name, /, **changes):
    shape = {"kind": "agent", "name": name, "secret": [], "arguments": {}, "result": {}}
    return (
        shape | {"state_version": 1, "budget": BUDGET, "concurrency": None, "topics": []} | changes
    )


class ByHand:
    def __init__(self, agent, api=None):
        self.api, self.agent = api or Api.holding("service"), agent
        self.id, self.holder = str(uuid4()), str(uuid4())

    def supervise(self, route, status=200, **body):
        return self.api.post(f"/remote/runner/{route}", {"runner": self.id, **body}, status)

    def publication(self, **changes):
        definition = {"document": json.dumps(document(self.agent, **changes)), "module": "app"}
        return {"definitions": [definition], "process": PROCESS}

    def publish(self, status=200, **changes):
        return self.supervise("publish", status, **self.publication(**changes))

    def post(self, route, status=200, state=None, **body):
        sender = {"holder": self.holder, "runner": {"id": self.id, **(state or {})}}
        return self.api.post(f"/remote/{route}", sender | body, status)

    def served(self):
        return {"name": self.agent, "version": version_of(document(self.agent)), "state_version": 1}

    def take(self):
        return self.post("runner/take", agents=[self.served()])["task"]
