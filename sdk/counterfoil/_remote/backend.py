"""The SDK's backend over HTTP. It decides nothing, and never runs one attempt twice."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NoReturn

from counterfoil import codec
from counterfoil import protocol as p
from counterfoil._errors import Error, Pending, RequestRefused
from counterfoil._remote import wire
from counterfoil._remote.connection import Json
from counterfoil._remote.lease import Lease
from counterfoil._remote.link import Link

_LATE = p.NotSent(
    p.Raised("NotExecuted", "The process heard too late that it could send, and did not."), True
)


@dataclass(frozen=True)
class _Begun:
    lease: Lease
    ticket: str


class RemoteBackend:
    def __init__(self, link: Link) -> None:
        self._link, self.task = link, link.task
        self._answers: dict[str, p.Answer] = {}
        self._begun: dict[str, _Begun] = {}
        self._untold: dict[str, Json] = {}
        """What a call's work came to, which goes with the next request about that call."""
        self._tickets: dict[str, str | None] = {}
        self._awaited: Collection[str] = ()
        """The calls that the task was last suspended for."""
        self._abandoned: list[str] = []
        self._sent: set[str] = set()
        self._overdue: set[str] = set()
        """Calls that had been sent when their callers were cancelled, other than by a timeout."""
        self._timed_out = False
        self._run: set[tuple[str, int]] = set()
        self._records: dict[str, Json] = {}
        """What the server had at each address, as of event `_surveyed`."""
        self._surveyed = 0
        self._has_past = not link.undoing and (link.lease.epoch != 1 or link.is_behind())
        self._asked: set[str] = set()
        """Calls that have been told to wait."""
        self._watched: set[str] = set()
        """Waiting calls that someone else may answer, as by rejecting them."""
        self._news: list[str] = []
        self._may_have_news = False
        self._has_old_timeouts = False
        """Timeouts fired before the task was retried, and may fire again at other addresses."""

    def recall(self, request: p.Request) -> p.Answer | None:
        address = request.address
        self._link.check()
        if answer := self._answers.pop(address, None):
            return self._heard(request, answer)
        if self._has_past and not self._surveyed:
            self._survey()
        record = self._records.get(address, {})
        if record.get("sent"):
            self._sent.add(address)
        may_have_fired = self._has_old_timeouts and not record and request.name == "timer"
        if may_have_fired and isinstance(request, p.Operation):
            request = replace(request, options=codec.encode({"seconds": None, "ahead_of": None}))
            record = {"answered": True}
        if record.get("answered") and self.is_in_touch():
            move = wire.move(self._ask(request)[0])
            return self._heard(request, move) if isinstance(move, p.Answer) else None
        self._link.reached(address)
        return None

    def _heard(self, request: p.Request, answer: p.Answer) -> p.Answer:
        self._watched.discard(request.address)
        self._may_have_news = self._may_have_news or answer.order > self._surveyed
        self._timed_out = self._timed_out or (request.name == "timer" and "+" in request.address)
        return answer

    def is_behind(self) -> bool:
        return self._link.replaying or self._link.is_behind()

    def newly_answered(self) -> Collection[str]:
        if self._may_have_news and self._watched:
            self._survey()
        news, self._news, self._may_have_news = self._news, [], False
        return news

    def ready_times(self, requests: Collection[p.Request]) -> dict[str, float]:
        calls = []
        for request in requests:
            call: Json = {"address": request.address}
            if isinstance(request, p.Operation) and request.name in ("wait_for_signal", "join"):
                call |= {"name": request.name, "arguments": codec.plain(request.arguments)}
            if "name" in call or request.address in self._records or request.address in self._asked:
                calls.append(call)
        return self._survey(calls) if calls else {}

    def _survey(self, calls: Collection[Json] = ()) -> dict[str, float]:
        """Learn what has been recorded since the last survey, and the `times` of these calls."""
        if not self.is_in_touch():
            return {}
        options = codec.encode({"since": self._surveyed, "times": list(calls)})
        request = p.Operation("0/0/0+survey", "survey", codec.encode({}), options)
        if not isinstance(answer := wire.move(self._ask(request)[0]), p.Return):
            return {}
        found = codec.plain(answer.value)
        self._surveyed = found["seq"]
        self._has_old_timeouts = found["timeouts"]
        self._records |= found["records"]
        self._news += [address for address in found["records"] if address in self._watched]
        times: dict[str, float] = found["times"]
        return times

    def ask(self, request: p.Request) -> p.Answer | p.Work | p.Parked:
        while self.is_in_touch():
            reply, sent_at = self._ask(request)
            move = wire.move(reply)
            if isinstance(move, p.Answer):
                return self._heard(request, move)
            if reply["do"] == "wait":
                self._asked.add(request.address)
                if isinstance(request, p.ToolCall) or request.name == "ask":
                    self._watched.add(request.address)
                self._tickets[request.address] = reply["ticket"]
                if reply["sent"]:
                    self._sent.add(request.address)
                return p.Parked(on_replay=reply["ticket"] is None)
            if isinstance(move, p.Work) and self._may_begin(request, move, reply, sent_at):
                return move
            if move is None and reply["do"] not in ("ask", "stop"):
                self._link.halt(Error(f"The server answered {reply['do']!r}. Upgrade the SDK."))
        return p.Parked()

    def is_in_touch(self) -> bool:
        """Whether calls can be answered now. A cancelled call is withdrawn only on going on, so
        that a process which is shutting down leaves its request for approval standing."""
        link = self._link
        link.check()
        while self._abandoned and link.lease.held:
            reply, _ = link.send("abandon", {"address": self._abandoned[-1]})
            if reply["do"] == "stop":
                link.stopped(reply["standing"])
            else:
                self._abandoned.pop()
        return link.lease.held or link.replaying

    def _ask(self, request: p.Request) -> tuple[Json, float]:
        link, address = self._link, request.address
        route, body = wire.call(request)
        reply, sent_at = link.send(
            route, body | self._untold.get(address, {}), acts=p.has_effect(request)
        )
        if reply["do"] == "stop":
            if reply["intent"] and (reply["intent"], reply["attempt"]) not in self._run:
                self._deliver(link.lease, reply["intent"], reply["attempt"], _LATE)
            link.stopped(reply["standing"])
        else:
            link.visited(address)
            self._untold.pop(address, None)
        return reply, sent_at

    def _may_begin(self, request: p.Request, work: p.Work, reply: Json, sent_at: float) -> bool:
        assert not isinstance(request, p.Operation)
        lease, is_attempt = self._link.lease, False
        if isinstance(request, p.ToolCall) and isinstance(work, p.Run):
            if (work.key, work.attempt) in self._run:
                self._link.halt(Error(f"The server granted attempt {work.attempt} a second time."))
            self._run.add((work.key, work.attempt))
            self._sent.add(request.address)
            if time.monotonic() - sent_at >= reply["within"]:
                self._deliver(lease, work.key, work.attempt, _LATE)
                return False
            is_attempt = True
        self._begun[request.address] = _Begun(lease, reply.get("ticket", ""))
        lease.began(request.address, request.timeout, is_attempt=is_attempt)
        return True

    def report(self, request: p.Request, work: p.Work, outcome: p.Report) -> None:
        link, address = self._link, request.address
        begun = self._begun.pop(address)
        took, reply = begun.lease.ended(address), None
        interrupt = getattr(getattr(outcome, "detail", outcome), "interrupt", None)
        if isinstance(request, p.ToolCall) and isinstance(work, p.Run):
            reply = self._deliver(begun.lease, work.key, work.attempt, outcome)
        elif isinstance(work, p.ReadBack):
            link.send("readback", wire.reading(begun.ticket, outcome))
        elif not interrupt:
            if isinstance(work, p.Run):
                self._untold[address] = wire.step(work, outcome, took)
            else:
                self._untold[address] = wire.hook(begun.ticket, outcome)
            # What `before` saw may start an attempt, which must wait until one is wanted.
            if not isinstance(outcome, p.Prepared) and link.lease.held and not link.halted:
                reply, _ = self._ask(request)
        begun.lease.allow_agent()
        if interrupt:
            link.halt(interrupt)
        if reply and isinstance(answer := wire.move(reply), p.Answer):
            self._answers[address] = answer

    def _deliver(self, lease: Lease, intent: str, attempt: int, outcome: p.Report) -> Json:
        try:
            return self._link.deliver(
                "outcome", lease.holder, wire.attempt(intent, attempt, outcome)
            )
        except RequestRefused as refusal:
            if not (isinstance(outcome, p.Returned) and refusal.status in (400, 413)):
                self._link.halt(refusal)
            return self._deliver(lease, intent, attempt, p.Described(f"It was refused: {refusal}"))

    def wait(self, addresses: Collection[str]) -> float:
        link = self._link
        self._timed_out, self._may_have_news = False, True
        if not self._overdue.isdisjoint(addresses):  # Its process may be trying to shut down.
            link.halt(Pending(self.task, "reconciliation"))
        if not self.is_in_touch():
            link.claim(when_ready=not self._abandoned and set(addresses) <= set(self._awaited))
            return 0 if self.is_in_touch() else link.nap()
        if link.replaying or any(address not in self._tickets for address in addresses):
            return 0
        tickets = [self._tickets.pop(address) for address in addresses]
        reply, _ = link.send("wait", {"tickets": tickets})
        if reply["do"] == "ask":
            link.lease.allow_agent(reply["after"])
            return float(reply["after"])
        self._awaited = addresses
        link.stopped(reply["standing"])
        return link.nap()

    def refresh(self) -> None:
        self._may_have_news = True

    def abandon(self, request: p.Request) -> bool:
        address, link = request.address, self._link
        if address in self._sent:
            if not self._timed_out:
                self._overdue.add(address)
            return True
        self._watched.discard(address)
        link.visited(address)
        self._abandoned.append(address)
        return False

    def fail(self, error: p.Raised) -> NoReturn:
        self._link.halt(Error(f"{error.type}: {error.message}"))

    def cannot_read(self, address: str, why: str) -> NoReturn:
        message = f"Call {address} of task {self.task} has a result that this code cannot use."
        self._link.halt(Error(f"{message} {why} Put that right, and enter the task again."))
