"""The faults. Each returns only once it has struck something, so only those are counted."""

import random
import signal
import threading
import time
from collections.abc import Callable, Mapping

import psutil

from benchmarks.chaos import terms
from benchmarks.chaos.installation import Installation
from benchmarks.chaos.parts import Part, send, until
from benchmarks.chaos.proxy import Cut
from benchmarks.chaos.target import Reply, Request, Trap
from workers.broker import queue_for

LATE = terms.SETTLE / 2
PATIENCE = 90

WEIGHTS = {
    "kill_child": 70,
    "kill_child_before_effect": 70,
    "kill_child_after_effect": 80,
    "kill_child_then_act": 50,
    "kill_worker": 25,
    "kill_watchdog": 20,
    "kill_web": 15,
    "kill_remote": 20,
    "kill_upstream": 20,
    "kill_gateway": 10,
    "freeze_worker": 30,
    "freeze_worker_before_sending": 20,
    "freeze_watchdog": 10,
    "freeze_remote": 15,
    "crash_postgres": 15,
    "restart_broker": 20,
    "empty_broker": 30,
    "cut_before_commit": 90,
    "cut_after_commit": 120,
    "cut_and_commit_late": 90,
    "slow_target": 50,
    "hung_target": 20,
    "act_then_500": 80,
    "only_500": 30,
}
"""In a thousand. Those that make a program start afresh are dear, and so are fewer."""


def plan(seed: int, count: int, weights: Mapping[str, int] = WEIGHTS) -> list[str]:
    """Every kind once if there is room, and the rest in proportion, in a seeded order."""
    places = ((n / weight, kind) for kind, weight in weights.items() for n in range(count))
    kinds = [kind for _, kind in sorted(places)[:count]]
    random.Random(f"faults {seed}").shuffle(kinds)
    return kinds


class Fault:
    """Each public method is a kind of fault."""

    def __init__(self, installation: Installation, chance: random.Random) -> None:
        self._all, self._chance = installation, chance
        self._pay = installation.target.pay

    def kill_child(self) -> None:
        children = until(lambda: self._one("worker").children(), "a worker's child")
        send(signal.SIGKILL, [self._chance.choice(children)])

    def kill_child_before_effect(self) -> None:
        self._kill_sender("worker", lambda request: (500, None))

    def kill_child_after_effect(self) -> None:
        self._kill_sender("worker", self._pay)

    def kill_child_then_act(self) -> None:
        """A readback that comes at once finds nothing, and is wrong to believe it."""
        self._kill_sender("worker", lambda request: self._pay_after(LATE, request))

    def kill_worker(self) -> None:
        def answer(request: Request, part: Part, child: psutil.Process) -> Reply:
            send(signal.SIGKILL, [part.process])
            return self._pay(request) if self._chance.random() < 0.5 else (500, None)

        self._aim("worker", answer)

    def kill_watchdog(self) -> None:
        send(signal.SIGKILL, [self._one("watchdog").process])

    def kill_web(self) -> None:
        send(signal.SIGKILL, self._one("web").family())

    def kill_remote(self) -> None:
        self._kill_sender("remote", self._chance.choice((self._pay, lambda request: (500, None))))

    def kill_upstream(self) -> None:
        self._kill_sender("gateway", self._chance.choice((self._pay, lambda request: (500, None))))

    def kill_gateway(self) -> None:
        """Its supervisor or its child, just after the effect. Either must take the upstream."""

        def answer(request: Request, part: Part, upstream: psutil.Process) -> Reply:
            reply = self._pay(request)
            send(signal.SIGKILL, [self._chance.choice(part.family())])
            return reply

        self._aim("gateway", answer)

    def freeze_worker(self) -> None:
        """At any instruction: all of it, only its supervisor, or only its children."""
        family = self._one("worker").family()
        seconds = self._chance.uniform(0.3, 2) * terms.LEASE
        self._freeze(self._chance.choice((family, family, family[:1], family[1:])), seconds).join()

    def freeze_worker_before_sending(self) -> None:
        """It sends once its lease is gone and a readback has had time to find nothing."""
        self._freeze_sender("worker")

    def freeze_watchdog(self) -> None:
        self._freeze([self._one("watchdog").process], terms.LEASE).join()

    def freeze_remote(self) -> None:
        self._freeze_sender("remote")

    def crash_postgres(self) -> None:
        """Every process at once, with no chance to write anything."""
        until((part := self._all.postgres.part).is_up, "PostgreSQL")
        send(signal.SIGSTOP, [part.process])  # It must start no child that we would miss.
        send(signal.SIGKILL, part.family()[::-1])

    def restart_broker(self) -> None:
        """Redis loses all that it had. The database's broker loses its connections."""
        if redis := self._all.redis:
            until(redis.is_up, "Redis")
            send(signal.SIGKILL, [redis.process])
            return
        sql = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                  WHERE query ~ 'pgmq|LISTEN' AND pid <> pg_backend_pid()"""
        until(lambda: self._all.postgres.ask(sql), "a connection to the broker")

    def empty_broker(self) -> None:
        until(self._drop_wake_ups, "a wake-up to drop")

    def _drop_wake_ups(self) -> bool:
        if not self._all.redis:
            tables = self._all.postgres.ask("SELECT 'pgmq.q_' || queue_name FROM pgmq.meta")
            dropped = (f"DELETE FROM {table} RETURNING 1" for (table,) in tables)
            return any(list(map(self._all.postgres.ask, dropped)))
        import redis

        agents = self._all.postgres.ask("SELECT name FROM ledger_agent")
        queues = [queue_for(agent) for (agent,) in agents]
        try:
            with redis.Redis.from_url(self._all.env["COUNTERFOIL_BROKER_URL"]) as client:
                # Redis hands a message straight to an idle child, so stand in line with them.
                return bool(client.brpop(queues, timeout=5) and client.flushall())
        except redis.RedisError:
            return False

    def cut_before_commit(self) -> None:
        self._wait(self._all.proxy.set(Cut(None)))

    def cut_after_commit(self) -> None:
        self._wait(self._all.proxy.set(Cut(0)))

    def cut_and_commit_late(self) -> None:
        """Often just as the writer, having connected again, looks for it."""
        self._wait(self._all.proxy.set(Cut(self._chance.choice((0.1, 0.12, 0.15, 0.5, 1.5)))))

    def slow_target(self) -> None:
        self._trap(Trap(lambda request: self._pay_after(LATE, request)))

    def hung_target(self) -> None:
        """It acts, and does not answer until the tool's timeout has passed."""

        def answer(request: Request) -> Reply:
            reply = self._pay(request)
            time.sleep(terms.TIMEOUT + 1)
            return reply

        self._trap(Trap(answer))

    def act_then_500(self) -> None:
        self._trap(Trap(lambda request: (500, self._pay(request)[0])))

    def only_500(self) -> None:
        self._trap(Trap(lambda request: (500, None)))

    def _pay_after(self, seconds: float, request: Request) -> Reply:
        time.sleep(seconds)
        return self._pay(request)

    def _kill_sender(self, kind: str, then: Callable[[Request], Reply]) -> None:
        def answer(request: Request, part: Part, sender: psutil.Process) -> Reply:
            send(signal.SIGKILL, [sender])
            return then(request)

        self._aim(kind, answer)

    def _freeze_sender(self, kind: str) -> None:
        thaws: list[threading.Thread] = []

        def answer(request: Request, part: Part, sender: psutil.Process) -> Reply:
            thaws.append(self._freeze(part.family(), terms.LEASE + terms.SETTLE + 1))
            return 200, None

        self._aim(kind, answer)
        until(lambda: thaws, "the freeze")[0].join()

    def _freeze(self, processes: list[psutil.Process], seconds: float) -> threading.Thread:
        send(signal.SIGSTOP, processes)
        thaw = threading.Timer(seconds, send, [signal.SIGCONT, processes])
        thaw.start()
        return thaw

    def _aim(self, kind: str, answer: Callable[[Request, Part, psutil.Process], Reply]) -> None:
        """Strike the next process of that kind to reach the target, in the middle of its call."""
        found: list[tuple[Part, psutil.Process]] = []

        def wants(request: Request) -> object:
            found.extend(filter(None, [self._all.sender(request.pid, kind)]))
            return found

        self._trap(Trap(lambda request: answer(request, *found[0]), wants))

    def _trap(self, trap: Trap) -> None:
        self._wait(self._all.target.set(trap))

    def _wait(self, sprung: threading.Event) -> None:
        until(lambda: sprung.wait(1), "something to strike", PATIENCE)

    def _one(self, kind: str) -> Part:
        running = until(lambda: [p for p in self._all.parts[kind] if p.is_up()], f"a {kind}")
        return self._chance.choice(running)
