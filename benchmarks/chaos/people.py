"""A scripted customer, operator and two approvers. They use only the REST API and the target.

They note each write that the API acknowledged, for the checker to find in the ledger.
"""

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import httpx

from benchmarks.chaos import terms
from benchmarks.chaos.installation import Installation
from benchmarks.chaos.mcp_clients import McpClients
from benchmarks.chaos.orders import Order
from benchmarks.chaos.parts import until

Json = dict[str, Any]
REASON = {"reason": "Decided by the campaign's script."}
EVENTS = {
    "kill": "task.killed",
    "cancel": "task.unwinding",
    "pause": "task.paused",
    "resume": "task.resumed",
}


@dataclass(frozen=True)
class Acknowledged:
    """The task must have an event of this type, by this actor if one is named, with these facts."""

    task: str
    type: str
    actor: str | None = None
    facts: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Consent:
    """An approver was shown these arguments and sent a yes, which may or may not have arrived."""

    approval: str
    actor: str
    line: str
    amount: int


class People:
    def __init__(self, installation: Installation, seed: int) -> None:
        self._installation, self._seed = installation, seed
        self.acknowledged: list[Acknowledged] = []
        self.consents: set[Consent] = set()
        self.neglected: list[str] = []
        self.server_errors: Counter[str] = Counter()
        self.mcp = McpClients(installation, seed)
        self.leaving = threading.Event()
        self._http = httpx.Client(
            base_url=f"{installation.url}/api/v1", timeout=20, trust_env=False, verify=False
        )

    def close(self) -> None:
        self.leaving.set()
        self._http.close()

    def start(self, order: Order) -> str:
        body = {"agent": order.agent, "input": {"lines": order.lines}}
        reply = self._send("service", "/tasks", body, {"Idempotency-Key": order.name})
        task = str(reply.raise_for_status().json()["id"])
        self._note("service", task, "task.created")
        if order.is_neglected:
            self.neglected.append(task)
        return task

    def meddle(self, task: str, order: Order) -> None:
        assert order.operation
        time.sleep(order.after)
        self._operate(task, order.operation)
        if order.operation == "pause":
            time.sleep(order.after)
            self._operate(task, "resume")

    def _operate(self, task: str, operation: str) -> None:
        if self._write("operator", f"/tasks/{task}/{operation}", REASON):
            self._note("operator", task, EVENTS[operation])

    def approve(self) -> None:
        while not self.leaving.wait(0.5):
            for request in self._list("/approvals?status=pending&limit=200"):
                if not request["arguments"]["line"].endswith(terms.NEGLECTED):
                    self._decide(request)

    def _decide(self, request: Json) -> None:
        id, task, shown = request["id"], request["task"], request["arguments"]
        chance = random.Random(f"{self._seed} {shown['line']} {request['revision']}").random()
        body, voted = {"digest": request["digest"], **REASON}, len(request["votes"])
        if chance < 0.1 and request["quorum"] == 1 and request["revision"] == 1:
            changes, editor = {"amount": shown["amount"] // 2}, terms.APPROVERS[1]
            if self._write(editor, f"/approvals/{id}/edit", body | {"changes": changes}):
                self._note(editor, task, "edit.proposed", intent=request["intent"])
            return
        who, yes = terms.APPROVERS[voted], chance < 0.9
        if yes:
            self.consents.add(Consent(id, self._actor(who), shown["line"], shown["amount"]))
        if self._write(who, f"/approvals/{id}/{'approve' if yes else 'reject'}", body):
            self._note(who, task, "vote.cast", approval=id, approve=yes)

    def operate(self) -> None:
        while not self.leaving.wait(0.5):
            for item in self._list("/attention?limit=200"):
                if item["kind"] == "doubt" and item["task"] not in self.neglected:
                    self._reconcile(self._get(f"/intents/{item['subject']}"))
                elif item["kind"] == "blocked":
                    task = self._get(f"/tasks/{item['task']}")
                    if task["blocked"] == "crash_loop":
                        self._operate(task["id"], "resume")

    def _reconcile(self, intent: Json) -> None:
        """Finding nothing is no proof while the sender may live, so it stops the payment."""
        if intent["next"] != "person":
            return
        id, attempt = intent["id"], intent["attempt"]
        receipt = self._installation.target.stop_payment(id, attempt)
        give_up = random.Random(f"{self._seed} {intent['arguments']['line']} ?").random() < 0.2
        for verdict in ["happened"] if receipt else ["fail"] if give_up else ["retry", "fail"]:
            said = {"attempt": attempt, "verdict": verdict}
            if self._write(
                "operator", f"/intents/{id}/resolve", said | REASON | {"result": receipt}
            ):
                self._note("operator", intent["task"], "intent.resolved", intent=id, **said)
                return

    def attention(self) -> list[Json]:
        """Everything on the page that waits for a person."""
        sections = ("mine", "others")
        return [item for name in sections for item in self._list(f"/attention?section={name}")]

    def _note(self, who: str, task: str, type: str, **facts: object) -> None:
        self.acknowledged.append(Acknowledged(task, type, self._actor(who), facts))

    def _actor(self, who: str) -> str:
        return self._installation.accounts[who][0]

    def _list(self, path: str) -> list[Json]:
        page = self._get(path)
        return [*page["results"], *(self._list(page["next"]) if page["next"] else ())]

    def _get(self, path: str) -> Json:
        return dict(self._send("operator", path).raise_for_status().json())

    def _write(self, who: str, path: str, body: Json) -> bool:
        """A 409 says that it is too late, perhaps because an unanswered try got through."""
        reply = self._send(who, path, body)
        return reply.status_code != 409 and reply.raise_for_status().is_success

    def _send(
        self, who: str, path: str, body: Json | None = None, headers: Json | None = None
    ) -> httpx.Response:
        token = {"Authorization": f"Bearer {self._installation.accounts[who][1]}"}
        method = "GET" if body is None else "POST"

        def answer() -> httpx.Response | None:
            try:
                reply = self._http.request(method, path, json=body, headers=token | (headers or {}))
                if reply.status_code < 500:
                    return reply
                if reply.status_code != 503:
                    self.server_errors[f"{method} {path.split('/')[1].partition('?')[0]}"] += 1
            except httpx.TransportError:
                pass
            time.sleep(0.1)
            return None

        return until(answer, f"an answer to {method} {path}")
