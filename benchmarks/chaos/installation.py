"""Counterfoil as it runs in production: each part a command of its own, on an outside database."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from benchmarks.chaos import terms
from benchmarks.chaos.parts import GaveUp, Part, until
from benchmarks.chaos.postgres import Postgres
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.target import Target

PROJECT = Path(__file__).resolve().parents[2]
COUNTERFOIL = [sys.executable, "-m", "console"]
INSIDE = [sys.executable, "-m", "benchmarks.chaos.inside"]


@dataclass(frozen=True)
class Worker:
    concurrency: int
    threads: int = 1
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    workers: tuple[Worker, ...] = (Worker(2), Worker(2), Worker(1, threads=6))
    watchdogs: int = 2
    remotes: int = 2
    gateways: int = 2
    patch: str | None = None
    """One of those in `inside`."""
    disk: Path | None = None
    """A small one, for the database and the home."""


SMALL = Layout((Worker(2), Worker(1, threads=4)), watchdogs=1, remotes=1, gateways=1)


class Installation:
    def __init__(self, folder: Path, layout: Layout, cleanup: contextlib.ExitStack) -> None:
        self.folder, self._layout = folder, layout
        self.parts: dict[str, list[Part]] = defaultdict(list)
        self.redis: Part | None = None
        self.target = cleanup.enter_context(contextlib.closing(Target()))
        small = ["--wal-segsize=1"] if layout.disk else []
        postgres = Postgres(folder, layout.disk or folder, *small)
        self.postgres = cleanup.enter_context(contextlib.closing(postgres))
        self.proxy = cleanup.enter_context(contextlib.closing(Proxy(postgres.socket)))
        cleanup.callback(lambda: self.redis and self.redis.close())
        cleanup.callback(self.stop)
        self._port = _free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        theirs = ("COUNTERFOIL_", "PG", "CELERY_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(theirs)} | {
            "COUNTERFOIL_HOME": str((layout.disk or folder) / "home"),
            "COUNTERFOIL_LEASE_SECONDS": str(terms.LEASE),
            "COUNTERFOIL_HEARTBEAT_SECONDS": "0.5",
            "DATABASE_URL": postgres.url(self.proxy.port),
            "CHAOS_TARGET": self.target.url,
        }
        postgres.ask("SELECT")
        self.accounts: dict[str, list[str]] = self.inside("install")

    def inside(self, function: str) -> Any:
        if (done := self.run(*INSIDE, function)).returncode:
            raise GaveUp(done.stderr)
        return json.loads(done.stdout)

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=self.env, cwd=PROJECT, capture_output=True, text=True)

    def use_redis(self) -> None:
        """For the parts that are started from now on."""
        port, password = _free_port(), secrets.token_hex(16)
        (settings := self.folder / "redis.conf").touch(mode=0o600)
        settings.write_text(f'bind 127.0.0.1\nport {port}\nsave ""\nrequirepass {password}\n')
        self.env["COUNTERFOIL_BROKER_URL"] = f"redis://:{password}@127.0.0.1:{port}/0"
        command = ["redis-server", settings]
        self.redis = Part(self.folder / "redis.log", command, "Ready to accept", cwd=self.folder)

    def start(self) -> None:
        layout = self._layout
        ours = [*INSIDE, layout.patch] if layout.patch else COUNTERFOIL
        self._add("web", [*ours, "web", "--port", self._port], "is listening")
        for worker in layout.workers:
            sizes = ["--concurrency", worker.concurrency, "--threads", worker.threads]
            command = [*ours, "worker", "--app", "benchmarks.chaos.agents", *sizes]
            self._add("worker", command, "is running", **worker.env)
        for _ in range(layout.gateways):
            self._add("gateway", [*ours, "worker", "--mcp", self._mcp_file()], "is running")
        for _ in range(layout.watchdogs):
            self._add("watchdog", [*ours, "watchdog"], "is running")
        client = {"CHAOS_URL": self.url, "CHAOS_TOKEN": self.accounts["service"][1]}
        for _ in range(layout.remotes):
            command = [sys.executable, "-m", "benchmarks.chaos.remote"]
            self._add("remote", command, "is running", **client)
        self.wait_until_up()

    def _mcp_file(self) -> Path:
        readback = {"tool": "find", "found": "receipt", "absent": "nothing"}
        usual = {"refusals": ["payment was stopped"], "settle": terms.SETTLE}
        tools = dict.fromkeys(terms.MCP_TOOLS, usual) | {"readback": usual | {"readback": readback}}
        server = {
            "command": sys.executable,
            "args": ["-m", "benchmarks.chaos.upstream"],
            "env": {"CHAOS_TARGET": "${CHAOS_TARGET}"},
            "counterfoil": {"timeout": terms.TIMEOUT, "hold": 1, "tools": tools},
        }
        file = self.folder / "mcp.json"
        file.write_text(json.dumps({"mcpServers": {terms.MCP_SERVER: server}}))
        return file

    def _add(self, kind: str, command: list[Any], sign: str, **env: str) -> None:
        log = self.folder / f"{kind}-{len(self.parts[kind]) + 1}.log"
        self.parts[kind].append(Part(log, command, sign, env=self.env | env, cwd=PROJECT))

    def wait_until_up(self) -> None:
        for part in self._all():
            until(part.is_up, f"the part that logs to {part.log}")

    def stop(self) -> None:
        for part in self._all():
            part.close()
        self.parts.clear()

    def _all(self) -> list[Part]:
        return [part for parts in self.parts.values() for part in parts]

    def sender(self, pid: int, kind: str) -> tuple[Part, psutil.Process] | None:
        """The process that a request names, with its part, if it is one of ours of that kind."""
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            for part in self.parts.get(kind, ()):
                if part.process.pid in (pid, *(parent.pid for parent in process.parents())):
                    return part, process
        return None


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
