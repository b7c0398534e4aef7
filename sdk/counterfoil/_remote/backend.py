"""The SDK's backend over HTTP. It decides nothing itself, and never runs one attempt twice.

A worker's backend can read the task's history at no cost. This one keeps a summary of it, which it
updates with the `survey` operation, so that a call with no recorded answer costs no extra request.
"""

import math
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NoReturn

from counterfoil import codec
from counterfoil import protocol as p
from counterfoil._errors import Error, Pending, RequestRefused
from counterfoil._remote import encoding
from counterfoil._remote.channel import TaskChannel
from counterfoil._remote.lease import Lease
from counterfoil.protocol import messages as m

_TOO_LATE = p.NotSent(
    p.Raised("NotExecuted", "The process heard too late that it could send, and did not."), True
)


class RemoteBackend:
    is_remote = True

    def __init__(self, channel: TaskChannel) -> None:
        self._channel, self.task = channel, channel.task
        self._answers: dict[str, p.Answer] = {}
        self._running: dict[str, tuple[Lease, str]] = {}
        """For each call that is running, the lease that it began under and any ticket."""
        self._unsent: dict[str, dict[str, m.RequestMessage]] = {}
        """A step's or a hook's result, as a field to add to the next request about that call."""
        self._wait_tickets: dict[str, str | None] = {}
        self._suspended_for: Collection[str] = ()
        self._to_abandon: list[str] = []
        self._attempts_run: set[tuple[str, int]] = set()
        self._sent: set[str] = set()
        """Tool calls that have had an attempt."""
        self._cancelled_after_send: set[str] = set()
        """Sent calls whose callers were cancelled, other than by a timeout."""
        self._timed_out = False
        self._has_history = not channel.undoing and (
            channel.lease.epoch != 1 or channel.is_behind()
        )
        self._records: dict[str, dict[str, bool]] = {}
        """Whether the call at each address was answered or sent, as of event `_surveyed_seq`."""
        self._surveyed_seq = 0
        self._has_old_timeouts = False
        """Timeouts fired before the task was retried, and may fire again at other addresses."""
        self._told_to_wait: set[str] = set()
        self._watched: set[str] = set()
        """Waiting calls that someone else may answer, for example by rejecting them."""
        self._newly_answered: list[str] = []
        self._may_be_stale = False

    def recall(self, request: p.Request) -> p.Answer | None:
        address = request.address
        self._channel.check()
        if answer := self._answers.pop(address, None):
            return self._accept(request, answer)
        if self._has_history and not self._surveyed_seq:
            self._survey()
        record = self._records.get(address, {})
        if record.get("sent"):
            self._sent.add(address)
        may_have_fired = self._has_old_timeouts and not record and request.name == "timer"
        if may_have_fired and isinstance(request, p.Operation):
            request = replace(request, options=codec.encode({"seconds": None, "ahead_of": None}))
            record = {"answered": True}
        if record.get("answered") and self.can_ask():
            reply = encoding.unpack(self._ask(request)[0])
            return self._accept(request, reply) if isinstance(reply, p.Answer) else None
        self._channel.mark_reached(address)
        return None

    def _accept(self, request: p.Request, answer: p.Answer) -> p.Answer:
        self._watched.discard(request.address)
        self._may_be_stale |= answer.order > self._surveyed_seq
        self._timed_out |= request.name == "timer" and "+" in request.address
        return answer

    def is_behind(self) -> bool:
        return self._channel.replaying or self._channel.is_behind()

    def newly_answered(self) -> Collection[str]:
        if self._may_be_stale and self._watched:
            self._survey()
        addresses, self._newly_answered, self._may_be_stale = self._newly_answered, [], False
        return addresses

    def ready_times(self, requests: Collection[p.Request]) -> dict[str, float]:
        calls: list[dict[str, Any]] = []
        for request in requests:
            address = request.address
            if isinstance(request, p.Operation) and request.name in ("wait_for_signal", "join"):
                arguments = codec.plain(request.arguments)
                calls.append({"address": address, "name": request.name, "arguments": arguments})
            elif address in self._records or address in self._told_to_wait:
                calls.append({"address": address})
        return self._survey(calls) if calls else {}

    def _survey(self, calls: Collection[dict[str, Any]] = ()) -> dict[str, float]:
        """Learn what was recorded since the last survey. Return the ready times of these calls."""
        if not self.can_ask():
            return {}
        options = codec.encode({"since": self._surveyed_seq, "times": list(calls)})
        request = p.Operation("0/0/0+survey", "survey", codec.encode({}), options)
        if not isinstance(answer := encoding.unpack(self._ask(request)[0]), p.Return):
            return {}
        found = codec.plain(answer.value)
        self._surveyed_seq, self._has_old_timeouts = found["seq"], found["timeouts"]
        self._records |= found["records"]
        self._newly_answered += [each for each in found["records"] if each in self._watched]
        return dict(found["times"])

    def ask(self, request: p.Request) -> p.Answer | p.Assignment | p.Parked:
        address = request.address
        while self.can_ask():
            instruction, sent_at = self._ask(request)
            if isinstance(instruction, m.DoWait):
                self._told_to_wait.add(address)
                if isinstance(request, p.ToolCall) or request.name == "ask":
                    self._watched.add(address)
                self._wait_tickets[address] = instruction.ticket
                if instruction.sent:
                    self._sent.add(address)
                return p.Parked(on_replay=instruction.ticket is None)
            reply = encoding.unpack(instruction)
            if isinstance(reply, p.Answer):
                return self._accept(request, reply)
            if reply and self._begin(request, instruction, sent_at):
                return reply
        return p.Parked()

    def can_ask(self) -> bool:
        """Whether the server can answer calls now. First withdraw any that were cancelled.

        They are withdrawn only here, when the code goes on. So a process that is cancelled because
        it is shutting down leaves its requests for approval open.
        """
        channel = self._channel
        channel.check()
        while self._to_abandon and channel.lease.held:
            reply = channel.ask("abandon", m.AbandonRequest.build(address=self._to_abandon[-1]))
            if isinstance(reply, m.DoStop):
                channel.handle_stop(reply.standing)
            else:
                self._to_abandon.pop()
        return channel.lease.held or channel.replaying

    def _ask(self, request: p.Request) -> tuple[m.Instruction, float]:
        channel, address = self._channel, request.address
        reply, sent_at = channel.send(
            "intent" if isinstance(request, p.ToolCall) else "record",
            encoding.call(request).model_copy(update=self._unsent.get(address)),
            m.InstructionReply,
            has_effect=p.has_effect(request),
        )
        if isinstance(stop := reply.root, m.DoStop):
            # If the reply that granted an attempt was lost, say that it never ran.
            intent, attempt = str(stop.intent), stop.attempt
            if attempt and (intent, attempt) not in self._attempts_run:
                self._deliver(channel.lease, intent, attempt, _TOO_LATE)
            channel.handle_stop(stop.standing)
        else:
            channel.mark_visited(address)
            self._unsent.pop(address, None)
        return reply.root, sent_at

    def _begin(self, request: p.Request, work: m.Instruction, sent_at: float) -> bool:
        """Note that the work begins. Return False if it is an attempt that came too late to run."""
        assert not isinstance(request, p.Operation)
        lease, is_attempt = self._channel.lease, False
        if isinstance(request, p.ToolCall) and isinstance(work, m.DoRun):
            is_attempt, intent = True, str(work.key)
            if (intent, work.attempt) in self._attempts_run:
                message = f"The server granted attempt {work.attempt} a second time."
                self._channel.halt(Error(message))
            self._attempts_run.add((intent, work.attempt))
            self._sent.add(request.address)
            if time.monotonic() - sent_at >= work.within:
                self._deliver(lease, intent, work.attempt, _TOO_LATE)
                return False
        self._running[request.address] = lease, getattr(work, "ticket", "")
        lease.begin_work(request.address, request.timeout, is_attempt=is_attempt)
        return True

    def report(self, request: p.Request, work: p.Assignment, outcome: p.Report) -> None:
        channel, address = self._channel, request.address
        lease, ticket = self._running.pop(address)
        seconds, reply = lease.end_work(address), None
        interrupt = getattr(getattr(outcome, "detail", outcome), "interrupt", None)
        if isinstance(request, p.ToolCall) and isinstance(work, p.Run):
            reply = self._deliver(lease, work.key, work.attempt, outcome)
        elif isinstance(work, p.ReadBack):
            channel.ask("readback", encoding.readback_answer(ticket, outcome))
        elif not interrupt:
            if isinstance(work, p.Run):
                self._unsent[address] = {"outcome": encoding.step_outcome(work, outcome, seconds)}
            else:
                self._unsent[address] = {"hook": encoding.hook_outcome(ticket, outcome)}
            # Sending a `Prepared` may start an attempt, so it waits until the scheduler asks again.
            if not isinstance(outcome, p.Prepared) and channel.lease.held and not channel.halted:
                reply, _ = self._ask(request)
        lease.allow_agent()
        if interrupt:
            channel.halt(interrupt)
        if reply and isinstance(answer := encoding.unpack(reply), p.Answer):
            self._answers[address] = answer

    def _deliver(self, lease: Lease, intent: str, attempt: int, outcome: p.Report) -> m.Instruction:
        """Send an attempt's outcome until it arrives, even if the task has halted or ended."""
        path, message = f"{self.task}/outcome", encoding.attempt_outcome(intent, attempt, outcome)
        try:
            return lease.post(path, message, m.InstructionReply, math.inf)[0].root
        except Error as error:
            is_invalid = isinstance(error, RequestRefused) and error.status in (400, 413)
            if not (is_invalid and isinstance(outcome, p.Returned)):
                self._channel.halt(error)
            # The effect happened, and that must be recorded even if its result cannot be.
            return self._deliver(lease, intent, attempt, p.Described(f"It was refused: {error}"))

    def wait(self, addresses: Collection[str]) -> float:
        channel = self._channel
        self._timed_out, self._may_be_stale = False, True
        if not self._cancelled_after_send.isdisjoint(addresses):
            channel.halt(Pending(self.task, "reconciliation"))  # The process may be shutting down.
        if not self.can_ask():
            is_unchanged = not self._to_abandon and set(addresses) <= set(self._suspended_for)
            channel.claim(when_ready=is_unchanged)
            return 0 if self.can_ask() else channel.poll_delay()
        if channel.replaying or any(address not in self._wait_tickets for address in addresses):
            return 0
        tickets = [self._wait_tickets.pop(address) for address in addresses]
        reply = channel.ask("wait", m.WaitRequest.build(tickets=tickets))
        if isinstance(reply, m.DoAsk):
            channel.lease.allow_agent(reply.after)
            return reply.after
        assert isinstance(reply, m.DoStop)
        self._suspended_for = addresses
        channel.handle_stop(reply.standing)
        return channel.poll_delay()

    def refresh(self) -> None:
        self._may_be_stale = True

    def abandon(self, request: p.Request) -> bool:
        address = request.address
        if address in self._sent:
            if not self._timed_out:
                self._cancelled_after_send.add(address)
            return True
        self._watched.discard(address)
        self._channel.mark_visited(address)
        self._to_abandon.append(address)
        return False

    def fail(self, error: p.Raised) -> NoReturn:
        self._channel.halt(Error(f"{error.type}: {error.message}"))

    def cannot_read(self, address: str, why: str) -> NoReturn:
        message = f"Call {address} of task {self.task} has a result that this code cannot use."
        self._channel.halt(Error(f"{message} {why} Put that right, and enter the task again."))
