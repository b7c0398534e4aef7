"""The manual's samples are run as they are written.

Some are quoted from the examples, which have their own tests, and others are beside their subjects.
"""

import json
import os
import re
import shutil
import subprocess
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from tests.console.cli.support import Site
from tests.support.api import Api
from tests.support.processes import COUNTERFOIL, PROJECT
from tests.support.waiting import until
from tests.system.manual.pages import PAGES, blocks

HERE = {"README", "first-agent", "tools", "policy", "schedules"}
QUOTING = ("agents", "together", "testing", "deploys", "workflows", "repeats", "providers")
ELSEWHERE = {
    "existing-application",
    "frameworks",
    "remote",
    "notifications",
    "autogen",
    "langchain",
    "openai-agents",
    "pydantic-ai",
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
    command = ["bash", "-euc", f'curl() {{ command curl -sS --fail-with-body "$@"; }}\n{script}']
    done = subprocess.run(command, env=env, cwd=site.folder, capture_output=True, text=True)
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout


def filled(script, **words):
    return re.sub(rf"\b({'|'.join(words)})\b", lambda word: words[word[0]], script)


def approve(site):
    [request] = until(lambda: site.api("approvals?status=pending")["results"], "a request")
    site.api(f"approvals/{request['id']}/approve", {"digest": request["digest"]})
    return request


def books(site):
    return [line.split()[1:] for line in (site.folder / "books.txt").read_text().splitlines()]


def test_no_page_has_a_sample_that_nothing_runs():
    assert {page.stem for page in PAGES if blocks(page)} == HERE | ELSEWHERE | {*QUOTING}


@pytest.mark.parametrize("page", QUOTING)
def test_the_manual_quotes_only_code_that_is_run(page):
    folders = ("examples", "console/demo")
    sources = [path.read_text() for name in folders for path in (PROJECT / name).rglob("*.py")]
    samples = blocks(f"docs/{page}.md")
    assert samples
    for sample in samples:
        forms = [textwrap.indent(sample, " " * depth) for depth in (0, 4, 8)]
        assert any(form in source for form in forms for source in sources), sample


@pytest.mark.slow
def test_the_first_agent_is_approved_and_killed_and_pays_once(site):
    launch(site, *blocks("docs/first-agent.md"))
    [start] = [script for script in blocks("docs/first-agent.md", "sh") if "curl" in script]
    shell(site, start)
    assert site.reaches(approve(site)["task"], "completed")["result"] == {"refunded": "250.00"}
    again = site.reaches(site.start_task("support", ticket="42"), "completed")
    assert (again["result"], books(site)) == ({"refunded": "250.00"}, [["ch_42", "250.00"]])
    assert site.run("verify").returncode == 0


@pytest.mark.slow
def test_the_readmes_agent_with_the_hooks_of_other_pages(site):
    shutil.copy(Path(__file__).with_name("shop.py"), site.folder)
    [readme], readback = blocks("README.md"), blocks("docs/tools.md")[0]
    assert readback.replace("  # Any of the tool's arguments, by name.", "") in readme
    launch(site, IMPORTS, readme, *blocks("docs/policy.md"), *blocks("docs/schedules.md"))
    site.run("user", "add", "helpdesk", "--role", "service")
    Api(site.run("token", "add", "helpdesk").stdout.strip(), site.url).start("support", ticket="7")
    [first] = until(lambda: site.api("approvals?status=pending")["results"], "a request")
    edit = {"digest": first["digest"], "changes": {"amount": 900}, "reason": "A slip."}
    site.api(f"approvals/{first['id']}/edit", edit)
    request = approve(site)
    refusal = site.api(f"approvals/{first['id']}")["edit_refusal"]
    assert refusal == "At most 250.00 can be refunded."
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_business_key_refuses_another_amount(site):
    launch(site, IMPORTS, blocks("docs/tools.md")[2], KEY_AGENT)
    assert site.reaches(site.start_task("by_key"), "failed")["error"]["type"] == "KeyConflict"


@pytest.mark.slow
def test_the_commands_of_a_refund_its_audit_and_its_erasure(site):
    [agent] = blocks("docs/first-agent.md")
    launch(site, re.sub(r"@refund.readback.*?Absent\(\)", "", agent, flags=re.S))
    (site.folder / "february.checkpoint").write_text(site.run("checkpoint").stdout)
    accounts, refund, _ = blocks("docs/api.md", "sh")
    start, approval, verdict, reading = refund.split("\n\n")
    names = shell(site, f"{accounts}declare -p OPERATOR APPROVER API >names").strip()
    assert names.count("/welcome/") == 2

    def curl(script, **words):
        shell(site, f". ./names\n{filled(script, **words) if words else script}")

    curl(start)
    [request] = until(lambda: site.api("approvals")["results"], "a request")
    task = request["task"]
    curl(approval, TASK=task, APPROVAL=request["id"], DIGEST=request["digest"])
    until(lambda: site.api(f"tasks/{task}")["waiting_for"] == "reconciliation", "the doubt")
    curl(verdict, TASK=task, INTENT=request["intent"])
    assert site.reaches(task, "completed")["result"] == {"id": "re_1"}
    curl(reading, TASK=task)
    assert books(site) == [["ch_42", "250.00"]]

    [audit] = blocks("docs/auditing.md", "sh")
    audit = audit.replace("2026-03-31", "2999-12-31").replace("2026-03-01", "2000-01-01")
    shell(site, filled(audit, KEY=site.run("key").stdout.strip()))

    erase, retention, holds = blocks("docs/erasure.md", "sh")
    shell(site, retention + "HOLD=$(" + holds.replace("\n", ")\n", 1).replace("HOLD", "$HOLD"))
    site.api(f"tasks/{task}", {"subjects": ["person@example.com"]}, "PATCH")
    mistake = site.start_task("support", ticket="43")
    site.api(f"tasks/{mistake}/kill", {"reason": "Started by mistake"})
    shell(site, filled(erase, ID=mistake))
    assert site.api(f"tasks/{task}")["omitted"]["result"] == "erased"
    assert site.api(f"tasks/{mistake}")["omitted"]["input"] == "erased"


@pytest.mark.slow
def test_the_commands_for_accounts_and_stops(site):
    launch(site, *blocks("docs/first-agent.md"))
    [accounts], [stops] = blocks("docs/access.md", "sh"), blocks("docs/policy.md", "sh")
    assert shell(site, accounts).splitlines()[-1].startswith("cft_")
    engage, listing, lift = stops.splitlines()
    id = shell(site, engage).strip()
    assert id in shell(site, listing)
    shell(site, filled(lift, ID=id))
    assert site.api("stops")["results"] == []


@pytest.mark.slow
def test_the_signals_start_their_tasks_once(site):
    helpdesk = (PROJECT / "examples/helpdesk.py").read_text()
    launch(site, helpdesk, *blocks("docs/first-agent.md"))
    accounts, _, reply = blocks("docs/api.md", "sh")
    [message] = blocks("docs/workflows.md", "sh")
    shell(site, f"{accounts}HELPDESK=$OPERATOR\n{(reply + message) * 2}")
    assert sorted(task["agent"] for task in site.api("tasks")["results"]) == ["support", "ticket"]


@pytest.mark.slow
def test_the_token_for_prometheus_reads_the_metrics(site):
    launch(site, *blocks("docs/first-agent.md"))
    [script] = blocks("docs/monitoring.md", "sh")
    shell(site, script.replace("/etc/prometheus/", ""))
    bearer = {"Authorization": f"Bearer {(site.folder / 'counterfoil.token').read_text().strip()}"}
    metrics = httpx.get(f"{site.url}/metrics", headers=bearer, trust_env=False)
    assert 'counterfoil_workers{agent="support"} 1' in metrics.text


@pytest.mark.slow
def test_the_demo_takes_another_ticket(site):
    site.launch("demo")
    [script] = [script for script in blocks("docs/running.md", "sh") if "curl" in script]
    task = json.loads(
        shell(site, script.replace("~/.local/share/counterfoil-demo", str(site.home)))
    )
    site.sign_in()
    assert site.api(f"tasks/{task['id']}")["input"] == {"ticket": "2001"}
