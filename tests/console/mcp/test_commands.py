"""`up` and `worker` with `--mcp`, alone and beside `--app`."""

import psutil
import pytest

from tests.console.mcp.support import API_KEY, Served, shop_entry, write_file
from tests.support.processes import is_running
from tests.support.waiting import free_port, until


def test_a_worker_needs_something_to_run_and_a_file_that_it_can_use(commands, tmp_path):
    refused = commands.run("worker")
    assert refused.returncode == 2 and "--app MODULE or --mcp FILE" in refused.stderr
    refused = commands.run("up", "--mcp", tmp_path / "absent.json")
    assert refused.returncode == 2 and "absent.json cannot be read" in refused.stderr


@pytest.mark.slow
def test_one_command_runs_agents_and_one_copy_of_each_server(
    own_shop, commands, web, target, tmp_path, order, paid
):
    served = Served(web, shop_entry(target))
    broken = Served(web, {"command": "sh", "args": ["-c", "echo no $KEY >&2; exit 3"]})
    broken.entry["env"] = {"KEY": "${SHOP_KEY}"}
    flags = ["--app", "tests.support.shop", "--mcp", write_file(tmp_path, served, broken)]
    worker = commands.start("worker", *flags, "--concurrency=2", SHOP_KEY=API_KEY, **own_shop.env)
    worker.until(lambda: worker.output.count("The worker is running") == 2, "both workers")
    own_shop.start(order).result()
    assert served.caller().call("refund", order=order, amount=5).text == "re_2"
    assert len(paid()) == 2
    assert "exited with status 3" in broken.status("down").detail
    assert "no [secret]" in worker.output and API_KEY not in worker.output

    upstream = psutil.Process(served.status().pid)
    assert [p for p in worker.family() if p.name() == upstream.name() and _is_shop(p)] == [upstream]
    assert worker.stop() == 0
    until(lambda: not is_running(upstream), "the upstream to end")


def _is_shop(process):
    return "tests.console.mcp.upstream" in process.cmdline()


@pytest.mark.slow
def test_up_needs_no_app(installation, web, target, tmp_path):
    served, port = Served(web, shop_entry(target)), free_port()
    up = installation.start(
        "up", "--mcp", write_file(tmp_path, served), "--port", port, SHOP_KEY=API_KEY
    )
    url = f"http://localhost:{port}/mcp/{served.name}"
    up.until(lambda: f"MCP server {served.name}: {url}" in up.output, "the greeting")
    installation.run("user", "add", "owner", "--role", "approver")
    installation.run("user", "add", "assistant", "--role", "service", "--agent", served.name)
    token = installation.run("token", "add", "assistant", "--for", "owner").stdout.strip()
    caller = served.caller()
    caller.url, caller.token = url, token
    assert caller.call("find_refund", order="1").text == "Nothing for 1"
    assert up.stop() == 0
