"""A Django project whose apps are named `ledger` and `workers`, as the manual's page sets it up."""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import sysconfig
import venv

import pytest
from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from ledger.store.database import query
from tests.console.cli.support import Site
from tests.support.processes import COUNTERFOIL, PROJECT, Command, Commands
from tests.support.tasks import Run
from tests.support.waiting import unique, until
from tests.system.manual.pages import blocks

pytestmark = pytest.mark.slow

PAGE = "docs/existing-application.md"
SERVER_ONLY = re.compile(r"_?counterfoil|_editable|console|celery|kombu|msgspec")
SEED = (
    "import django; django.setup(); from django.core.management import call_command as run\n"
    "run('migrate', run_syncdb=True, verbosity=0)\n"
    "from ledger.models import Order; Order.objects.create(total=250)"
)
AGENTS = """
import asyncio

import counterfoil as cf
from django.db import transaction
from ledger import models
from tests.support.target import point

Order = models.Order
Order.objects.count()  # A connection that is opened at import must not be kept either.

@cf.step(name="count{suffix}", retry=1)
def count() -> int:
    return Order.objects.count()

@cf.tool(name="add{suffix}")
def add() -> None:
    with transaction.atomic():
        Order.objects.create(total=1)

@cf.step(name="acount{suffix}", retry=1)
async def acount() -> int:
    return await Order.objects.acount()

@cf.tool(name="aadd{suffix}")
async def aadd() -> None:
    await Order.objects.acreate(total=1)

@cf.agent(name="plain{suffix}")
def plain(order: str) -> int:
    before = count()
    point(order, "idle")
    add()
    return min(cf.parallel(count, count)) - before

@cf.agent(name="awaiting{suffix}")
async def awaiting(order: str) -> int:
    before = await acount()
    count()
    await asyncio.to_thread(point, order, "idle")
    await aadd()
    return count() - before

@cf.model(name="advise{suffix}")
def advise(prompt: str) -> str:
    return "Refund it."

@cf.step(name="total{suffix}")
def total(id: int) -> str:
    return str(Order.objects.get(id=id).total)

@cf.agent(name="advising{suffix}")
def advising() -> None:
    advise("Be helpfull. The total is " + total(1))
    cf.wait_for_signal("go")

@cf.agent(name="careless{suffix}")
def careless() -> None:
    with transaction.atomic():
        add()
"""


def make_project(folder, database):
    for package in ("mysite", "ledger", "workers"):
        (folder / package).mkdir(parents=True)
        (folder / package / "__init__.py").touch()
    (folder / "manage.py").touch()
    (folder / "mysite/settings.py").write_text(
        "SECRET_KEY = 'x'\nINSTALLED_APPS = ['ledger', 'workers']\n"
        f"DATABASES = {{'default': {database}}}\n"
        "DEFAULT_AUTO_FIELD = 'django.db.models.BigAutoField'\n"
    )
    for sample in blocks(PAGE):
        if named := re.match(r"# (ledger/\w+\.py)\n", sample):
            (folder / named[1]).write_text(sample)
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "mysite.settings"}
    subprocess.run([sys.executable, "-c", SEED], cwd=folder, env=env, check=True)


def environment_without_the_server(folder):
    """A project's own environment. It has Django and pytest, but nothing of ours."""
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    for entry in os.scandir(sysconfig.get_path("purelib")):
        if not SERVER_ONLY.match(entry.name):
            (site / entry.name).symlink_to(entry.path)
    return folder / "bin"


def test_the_page_leads_from_a_django_project_to_an_approved_refund(tmp_path):
    folder, (start, account, install, serve, request, test, *_) = (
        tmp_path / "mysite",
        blocks(PAGE, "sh"),
    )
    make_project(folder, {"ENGINE": "django.db.backends.sqlite3", "NAME": str(folder / "db")})
    own = environment_without_the_server(tmp_path / "venv")
    with Site(tmp_path) as site:
        site.launch(*start.split()[1:])
        site.sign_in()
        # Nothing is fetched: the environment has the SDK's dependencies already.
        offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "no_proxy": "*"}
        env = site.env | offline | {"PATH": f"{own}:{COUNTERFOIL.parent}:{os.environ['PATH']}"}
        script = "\n".join(
            [
                'pip() { python -m pip -q "$@"; }; pytest() { python -m pytest -q "$@"; }',
                account.replace("127.0.0.1:8000", f"127.0.0.1:{site.port}"),
                "unset COUNTERFOIL_HOME",
                install.replace("/PATH/TO/CHECKOUT", str(PROJECT)),
                serve,
                "until [ -e running ]; do sleep 0.1; done",
                request,
                "until [ -e approved ]; do sleep 0.1; done",
                "kill %1; wait %1",
                test,
            ]
        )
        site.started.append(shell := Command(["-euc", script], env, folder, "bash"))
        shell.until(lambda: "The runner is running support" in shell.output, "the runner")
        (folder / "running").touch()
        [asked] = shell.until(lambda: site.api("approvals")["results"], "a request")
        site.api(f"approvals/{asked['id']}/approve", {"digest": asked["digest"]})
        assert site.reaches(asked["task"], "completed")["result"] == {"refund": 1}
        (folder / "approved").touch()
        assert shell.popen.wait(200) == 0 and "1 passed" in shell.output, shell.output
    with contextlib.closing(sqlite3.connect(folder / "db")) as books:
        assert books.execute("SELECT order_id, amount FROM ledger_refund").fetchall() == [(1, 250)]


class Project:
    """The project on a PostgreSQL database of its own, whose connections it keeps for ever."""

    def __init__(self, folder):
        self.folder, self.database, self.suffix = folder, unique("mysite"), unique("")
        query(f"CREATE DATABASE {self.database}")
        options = conninfo_to_dict(settings.DATABASE_CONNINFO)
        options.pop("dbname")
        engine = {"ENGINE": "django.db.backends.postgresql", "CONN_MAX_AGE": None}
        make_project(folder, engine | {"NAME": self.database, "OPTIONS": options})
        (folder / "workers/agents.py").write_text(AGENTS.format(suffix=self.suffix))

    def connections(self, each="pid"):
        sql = (
            f"SELECT {each} FROM pg_stat_activity WHERE datname = %(name)s AND usename IS NOT NULL"
        )
        return query(sql, {"name": self.database})


@pytest.fixture(scope="module")
def project(ledger, target, runner_env, tmp_path_factory):
    project = Project(folder := tmp_path_factory.mktemp("mysite"))
    env = runner_env | {"TEST_TARGET": target.url, "PYTHONPATH": str(PROJECT)}
    env |= {"DJANGO_SETTINGS_MODULE": "mysite.settings", "DJANGO_ALLOW_ASYNC_UNSAFE": ""}
    with Commands() as commands:
        commands.runner("workers.agents", 1, cwd=folder, **env)
        yield project
    query(f"DROP DATABASE {project.database} WITH (FORCE)")


@pytest.mark.parametrize("agent", ["plain", "awaiting"])
def test_a_dropped_connection_is_replaced_and_none_is_kept(project, target, order, agent):
    until(lambda: not project.connections(), "an idle runner to have no connection")
    hold = target.hold(order, "idle")
    task = Run.start(agent + project.suffix, {"order": order})
    assert hold.pid and project.connections("pg_terminate_backend(pid, 5000)")
    hold.release()
    assert task.result() == 1
    assert not {"attempt.doubted", "step.failed"} & {*task.types()}
    until(lambda: not project.connections(), "its connections to be closed")


def test_a_tool_is_refused_inside_a_transaction(project):
    task = Run.start("careless" + project.suffix, {}).reaches("failed")
    assert (task.outcome["type"], task.intent) == ("MisplacedCall", None)


def test_replay_checks_the_projects_agents_in_its_own_environment(project, commands, tmp_path):
    task = Run.start("advising" + project.suffix, {}).reaches("waiting", "signal")
    before, source = task.types(), AGENTS.format(suffix=project.suffix)
    own = environment_without_the_server(tmp_path / "venv") / "python"

    def replay(source, *flags, **env):
        (project.folder / "workers/next.py").write_text(source)
        env |= {"PYTHONPATH": str(PROJECT), "PYTHONDONTWRITEBYTECODE": "1"}
        return commands.run("replay", "--app", "workers.next", *flags, cwd=project.folder, **env)

    reworded = source.replace("helpfull", "helpful")
    shown = replay(reworded, DJANGO_SETTINGS_MODULE="mysite.settings")
    assert shown.returncode == 0, shown
    assert f"{task.id} {task.row.agent}: It would go on" in shown.stdout
    assert "- Be helpfull. The total is 250.00\n    + Be helpful. The" in shown.stdout

    flags = "--python", str(own), "--env", "DJANGO_SETTINGS_MODULE=mysite.settings"
    shown = replay(source, *flags)
    assert (shown.returncode, "Install the same release" in shown.stderr) == (2, True), shown
    flags += "--env", f"PYTHONPATH={PROJECT / 'sdk'}:{PROJECT}"
    shown = replay(source.replace("total(1)", "total(2)"), *flags)
    assert (shown.returncode, "Argument id was 1, and is now 2." in shown.stdout) == (1, True)
    shown = replay(source.replace('"advising', '"renamed'), *flags)
    said = f"{task.id} {task.row.agent}: Not checked, since this code has no such agent. A runner"
    assert said in shown.stdout and task.types() == before
