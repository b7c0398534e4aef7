"""Drives Counterfoil through its web server, as programs do."""

import contextlib
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID, uuid4

import httpx
import psutil

import counterfoil as cf
from benchmarks.speed import marks
from benchmarks.speed.ours import Counterfoil
from benchmarks.speed.running import running
from console.http import address
from ledger.access import accounts, tokens
from ledger.access.actors import COMMAND_LINE


@contextlib.contextmanager
def web_server() -> Iterator[tuple[str, list[psutil.Popen]]]:
    """Its address and its process."""
    with socket.create_server((address.LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    with running(("console", "web", f"--port={port}")) as processes:
        marks.until(lambda: address.answers(port, "/readyz"), "the web server")
        yield f"http://{address.LOOPBACK}:{port}", processes


def new_token(role: str) -> str:
    return tokens.add_token(COMMAND_LINE, accounts.add(COMMAND_LINE, uuid4().hex, [role]))


class ThroughTheApi(Counterfoil):
    """Starts each task with `POST /tasks`, one after another."""

    name = "Counterfoil through POST /tasks"

    def __init__(self, url: str) -> None:
        # Of the roles that may start a task, this costs most, since its looks are recorded.
        headers = {"Authorization": f"Bearer {new_token('operator')}"}
        self._http = httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False)

    def start(self, agent: str, **input: object) -> UUID:
        reply = self._http.post("/tasks", json={"agent": agent, "input": input})
        return UUID(reply.raise_for_status().json()["id"])


@cf.tool
def remote_tool(n: int) -> int:
    return n + 1


class Remote:
    """Runs remote tasks of ten tool calls in this process, four at a time as a worker does."""

    name, database = "Counterfoil, remote", Counterfoil.database

    def __init__(self, url: str) -> None:
        self._client = cf.Client(url, new_token("service"))

    def run_many(self, work: str, count: int) -> None:
        def run(_: int) -> None:
            with self._client.task(f"remote-{work}", key=uuid4().hex) as task:
                task.result = sum(remote_tool(n) for n in range(10))
            assert task.result == 55

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(run, range(count)))
