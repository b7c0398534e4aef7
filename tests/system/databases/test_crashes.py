"""PostgreSQL itself crashes, in an installation of the test's own."""

import os
import signal

import httpx
import pytest

from tests.support.waiting import unique, until


@pytest.mark.slow
def test_calls_caught_by_a_crash_of_the_database_each_have_one_effect(installation, target):
    assert installation.run("migrate").returncode == 0
    env = {"TEST_SUFFIX": "", "TEST_TARGET": target.url, "COUNTERFOIL_LEASE_SECONDS": "30"}
    web = installation.web()
    installation.run("user", "add", "operator", "--role", "operator")
    token = installation.run("token", "add", "operator").stdout.strip()
    worker = installation.worker("tests.support.shop", 3, **env)
    installation.watchdog()
    api = httpx.Client(
        base_url=f"{web.url}/api/v1", headers={"Authorization": f"Bearer {token}"}, trust_env=False
    )
    holds = {unique(at): at for at in ("before_intent", "after_effect", "readback")}
    holds = {order: target.hold(order, at) for order, at in holds.items()}
    target.script([*holds][-1], "after_effect", "raise")
    for order, hold in holds.items():
        input = {"order": order, "tool": "readback"}
        api.post("/tasks", json={"agent": "shop", "input": input}).raise_for_status()
        assert hold.pid

    postmaster = (installation.home / "postgres/data/postmaster.pid").read_text().split()[0]
    os.kill(int(postmaster), signal.SIGQUIT)  # No checkpoint: it restarts by crash recovery.
    until(lambda: httpx.get(f"{web.url}/readyz", trust_env=False).status_code == 503, "an outage")
    for hold in holds.values():
        hold.release()

    def completed():
        return len(api.get("/tasks?status=completed").json().get("results", ())) == 3

    until(completed, "the tasks to complete")
    assert [len(target.refunds[order]) for order in holds] == [1, 1, 1]
    assert target.passed[[*holds][-1]].count("readback") == 1  # Its answer was not lost.
    assert installation.run("verify").returncode == 0
    assert "Traceback" not in worker.output
