"""Node, and the packages of node/package.json, which `make node-packages` installs."""

import json
import os
import subprocess
from pathlib import Path

from tests.console.mcp.support import Answer, Caller
from tests.support.waiting import lacking, program

FOLDER = Path(__file__).with_name("node")
OLDEST = 22


def node():
    path = program("node")
    major = subprocess.check_output([path, "-p", "parseInt(process.versions.node)"], text=True)
    if int(major) < OLDEST:
        lacking(f"Node {OLDEST} or later is not installed")
    return path


def script(package):
    """The command that runs a package's program."""
    path = FOLDER / "node_modules" / package / "dist/index.js"
    if not path.exists():
        lacking(f"{package} is not installed. Run: make node-packages")
    return [node(), str(path)]


class NodeCaller(Caller):
    """`library` is `sdk`, which speaks 2025-11-25, or `client`, which speaks 2026-07-28."""

    def __init__(self, served, library):
        super().__init__(served)
        self._command = [node(), FOLDER / "call.mjs", library, self.url]

    def start(self, tool, **arguments):
        command = [*self._command, tool, json.dumps(arguments)]
        env = os.environ | {"TOKEN": self.token}
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE)

    def call(self, tool, **arguments):
        return Answer(json.loads(self.start(tool, **arguments).communicate(timeout=90)[0]))
