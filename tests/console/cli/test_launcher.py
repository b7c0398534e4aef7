"""`up`, really running. Each folder has a `ledger/` and a `console/` of the user's own."""

import signal
import socket

import psutil
import pytest

from tests.console.cli.support import Site, assert_one_message
from tests.console.install.support import postmaster
from tests.support.processes import is_ready, is_running
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.slow

UP = ("up", "--app", "agents")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("up")) as site:
        site.launch(*UP)
        site.greeting = site.launcher.output
        site.sign_in()
        yield site


def test_the_first_start_prints_a_way_in_and_little_else(running):
    assert running.greeting.startswith(f"\nCounterfoil is running at {running.url}/\n")
    assert f"{running.url}/setup/" in running.greeting
    assert "Agents: greet, hang." in running.greeting


def test_only_the_web_server_listens_and_only_on_loopback(running):
    listening = {
        (connection.laddr, running.part("web") in (process, process.parent()))
        for process in running.launcher.family()
        if is_running(process)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {(("127.0.0.1", running.port), True)}


def test_no_part_inherits_the_launchers_lock(running):
    holders = [
        process.pid
        for process in running.launcher.family()
        if is_running(process)
        for file in process.open_files()
        if file.path.endswith("launcher.lock")
    ]
    assert holders == [running.launcher.pid]


def test_a_second_launcher_on_the_same_home_is_refused(running):
    second = running.run(*UP, "--port", free_port(), cwd=running.folder)
    assert_one_message(second, "already running", str(running.home))
    assert is_ready(running.url)


def test_a_killed_workers_task_does_not_wait_for_its_lease(running):
    calls = running.folder / "calls"
    task = running.start_task("hang", path=str(calls))
    until(lambda: calls.exists() and calls.read_text(), "the call")
    running.part("worker").kill()
    assert running.reaches(task, "completed")["result"] == 2
    events = {event["type"]: event for event in running.api(f"tasks/{task}/events")["results"]}
    assert events["lease.lost"]["facts"]["cause"] == "worker_died"
    assert events["attempt.doubted"]["facts"]["stopped"] is True


def test_every_part_that_dies_is_restarted(running):
    for word in ("worker", "watchdog", "web", "console.install.embedded.keeper"):
        old = running.part(word)
        family = [old, *old.children(recursive=True)]
        old.kill()
        until(lambda: not any(map(is_running, family)), f"{word} to end")  # noqa: B023
        if word in ("worker", "watchdog", "web"):
            until(lambda: running.part(word), f"a new {word}")  # noqa: B023
    until(lambda: is_ready(running.url), "the site")
    database = postmaster(running.home)
    family = [database, *database.children()]
    database.kill()
    until(lambda: not any(map(is_running, family)) and is_ready(running.url), "the database")
    task = running.start_task("greet", name="again")
    assert running.reaches(task, "completed")["result"] == "Hello, again"


def test_a_busy_port_is_refused_before_a_database_is_made(site):
    with socket.create_server(("127.0.0.1", site.port)):
        assert_one_message(site.run(*UP, "--port", site.port), f"Port {site.port} is in use")
    assert not (site.home / "postgres").exists()


def test_stopping_it_while_it_starts_leaves_nothing_behind_and_spoils_nothing(site):
    def stop_at(moment, signum):
        launcher = site.begin(*UP)
        launcher.until(moment, "the moment to stop it")
        launcher.stop(signum)
        site.assert_nothing_is_left()
        assert launcher.output == ""

    stop_at((site.home / "postgres/data.unfinished").exists, signal.SIGINT)
    stop_at((site.home / "postgres/data/postmaster.pid").exists, signal.SIGTERM)
    stop_at(lambda: site.part("worker"), signal.SIGKILL)


DAEMONIC = """
import subprocess

@cf.tool
def start_daemon(path: str) -> None:
    subprocess.run(["setsid", "-f", "sh", "-c", f"echo $$ > {path}; exec sleep 600"], env={})
    time.sleep(600)

@cf.agent
def daemonic(path: str) -> None:
    start_daemon(path)
"""


def test_a_killed_workers_daemon_is_ended_and_the_other_parts_are_not(site):
    with (site.folder / "agents.py").open("a") as agents:
        agents.write(DAEMONIC)
    site.launch(*UP)
    site.sign_in()
    task = site.start_task("daemonic", path=str(pid := site.folder / "pid"))
    daemon = psutil.Process(int(until(lambda: pid.exists() and pid.read_text(), "the daemon")))
    others = [
        *map(site.part, ("web", "watchdog", "console.install.embedded.keeper")),
        postmaster(site.home),
    ]
    site.part("worker").kill()

    def doubts():
        events = site.api(f"tasks/{task}/events")["results"]
        return [event["facts"] for event in events if event["type"] == "attempt.doubted"]

    assert until(doubts, "the doubt")[0]["stopped"] is True
    assert not is_running(daemon)
    assert all(map(is_running, others))
