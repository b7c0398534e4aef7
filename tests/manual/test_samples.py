"""The manual's samples are run as they are written.

Those that are quoted from the examples are in tests/authors, and others are beside their subjects.
"""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.commands.support import Site
from tests.manual.pages import PAGES, blocks
from tests.support.api import Api
from tests.support.processes import COUNTERFOIL
from tests.support.waiting import until

HERE = {"README", "first-agent", "tools", "policy", "schedules"}
ELSEWHERE = {
    *("agents", "together", "testing", "deploys", "workflows", "remote", "notifications"),
    *("autogen", "langchain", "openai-agents", "pydantic-ai"),
}
HTTP_AGENT = """
@cf.agent
def by_http() -> dict:
    return refund("ch_1", 100)
"""
KEY_AGENT = """
@cf.agent
def by_key() -> None:
    refund("42", "ch_1", Decimal(250))
    refund("42", "ch_1", Decimal(251))
"""
IMPORTS = "from datetime import datetime\nfrom decimal import Decimal\nimport counterfoil as cf\n"


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


def launch(site, *samples):
    (site.folder / "refunds.py").write_text("\n\n".join(samples))
    site.launch("up", "--app", "refunds")
    site.sign_in()


def shell(site, script):
    env = site.env | {"PATH": f"{COUNTERFOIL.parent}:{os.environ['PATH']}", "no_proxy": "*"}
    script = script.replace("127.0.0.1:8000", f"127.0.0.1:{site.port}")
    subprocess.run(["bash", "-euc", script], env=env, cwd=site.folder, check=True)


def approve(site):
    [request] = until(lambda: site.api("approvals?status=pending")["results"], "a request")
    site.api(f"approvals/{request['id']}/approve", {"digest": request["digest"]})
    return request


def books(site):
    return [line.split()[1:] for line in (site.folder / "books.txt").read_text().splitlines()]


def test_no_page_has_a_sample_that_nothing_runs():
    assert {page.stem for page in PAGES if blocks(page)} == HERE | ELSEWHERE


def test_the_first_agent_is_approved_and_killed_and_pays_once(site):
    launch(site, *blocks("docs/first-agent.md"))
    [start] = [script for script in blocks("docs/first-agent.md", "sh") if "curl" in script]
    shell(site, start)
    assert site.reaches(approve(site)["task"], "completed")["result"] == {"refunded": "250.00"}
    again = site.reaches(site.start_task("support", ticket="42"), "completed")
    assert (again["result"], books(site)) == ({"refunded": "250.00"}, [["ch_42", "250.00"]])
    assert site.run("verify").returncode == 0


def test_the_readmes_agent_with_the_hooks_of_other_pages(site):
    shutil.copy(Path(__file__).with_name("shop.py"), site.folder)
    [readme], readback = blocks("README.md"), blocks("docs/tools.md")[0]
    assert readback.replace("  # Any of the tool's arguments, by name.", "") in readme
    launch(site, IMPORTS, readme, *blocks("docs/policy.md"), *blocks("docs/schedules.md"))
    site.run("user", "add", "helpdesk", "--role", "service")
    Api(site.run("token", "add", "helpdesk").stdout.strip(), site.url).start("support", ticket="7")
    request = approve(site)
    assert (request["summary"], request["before"]) == (
        "Refund 250.00 of 7",
        {"already_refunded": []},
    )
    site.reaches(request["task"], "completed")
    assert site.api(f"intents/{request['intent']}")["verification"] == "passed"
    assert books(site) == [["7", "250.00"]]
    shell(site, blocks("docs/schedules.md", "sh")[0])
    [schedule] = site.api("schedules")["results"]
    assert (schedule["agent"], schedule["overlap"]) == ("report", "wait")


def test_the_http_tool_sends_its_key(site):
    heard = []

    class Payments(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.headers["Idempotency-Key"])
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Payments) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        local = f"http://127.0.0.1:{server.server_port}"
        sample = blocks("docs/tools.md")[1].replace("https://pay.example.com", local)
        site.env["no_proxy"] = "*"
        launch(site, IMPORTS, sample, HTTP_AGENT)
        task = site.reaches(site.start_task("by_http"), "completed")
    assert task["result"] == {"charge": "ch_1", "amount": 100}
    assert heard == [intent["id"] for intent in site.api("intents")["results"]]


def test_the_business_key_refuses_another_amount(site):
    launch(site, IMPORTS, blocks("docs/tools.md")[2], KEY_AGENT)
    assert site.reaches(site.start_task("by_key"), "failed")["error"]["type"] == "KeyConflict"
