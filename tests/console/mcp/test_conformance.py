"""The scenarios of MCP's conformance suite that apply to a server which offers only tools."""

import http.client
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.console.mcp.node_support import script
from tests.console.mcp.support import Served, start_worker
from tests.support.processes import PROJECT

pytestmark = pytest.mark.slow

KINDS = ("simple-text", "image", "audio", "embedded-resource", "mixed-content", "error")
BOTH = ["tools-list", *(f"tools-call-{kind}" for kind in KINDS), "dns-rebinding-protection"]
SCENARIOS = {
    "2025-11-25": ["server-initialize", "ping", "json-schema-2020-12", *BOTH],
    "2026-07-28": ["http-header-validation", *BOTH],
}
PACKAGES = {"2025-11-25": "@modelcontextprotocol/conformance", "2026-07-28": "conformance-2026"}


class AddsTheToken(BaseHTTPRequestHandler):
    """The suite has no way to send a header."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gateway = http.client.HTTPConnection(self.server.gateway)
        gateway.request(self.command, self.path, body, dict(self.headers) | self.server.token)
        reply = gateway.getresponse()
        content = reply.read()
        gateway.close()
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.headers["Content-Type"])
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def proxy(lasting_commands, web, watchdog, tmp_path_factory):
    script(PACKAGES["2025-11-25"])  # Skip before anything is started.
    args = ["-m", "tests.console.mcp.conformance_upstream"]
    served = Served(web, {"command": sys.executable, "args": args, "cwd": str(PROJECT)})
    worker = start_worker(lasting_commands, tmp_path_factory.mktemp("mcp"), served)
    with ThreadingHTTPServer(("127.0.0.1", 0), AddsTheToken) as proxy:
        proxy.gateway, proxy.served = urlsplit(web.url).netloc, served
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()
    worker.stop()


@pytest.mark.parametrize(("version", "name"), [(v, n) for v in SCENARIOS for n in SCENARIOS[v]])
def test_the_scenario_passes(proxy, tmp_path, version, name):
    proxy.token = proxy.served.caller().headers  # A new caller, so that no call is a repeat.
    url = f"http://127.0.0.1:{proxy.server_port}/mcp/{proxy.served.name}"
    command = [*script(PACKAGES[version]), "server", "--url", url, "--scenario", name]
    if version == "2026-07-28":
        command += ["--spec-version", version]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    said = run.stdout + run.stderr
    assert run.returncode == 0 and re.search(r"Passed: ([1-9]\d*)/\1, 0 failed", said), said
