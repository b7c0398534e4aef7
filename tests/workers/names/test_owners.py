"""A tool's name stays with its owner, and a key never gives one tool's result to another."""

import os
import subprocess
import sys

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.store import reading
from tests.support.tasks import Run, actor
from tests.support.waiting import unique
from workers import actions
from workers.names import managing
from workers.search import text_search

pytestmark = pytest.mark.slow

TOOL = """
import counterfoil as cf

def book(line):
    with open({books!r}, "a") as books:
        print(line, file=books)
    return line

@cf.tool(name={tool!r}, key="{{order}}")
def refund(order: str) -> str:
    return book({team!r} + " paid " + order){edit}

@refund.compensate
@cf.tool(name="undo_" + {team!r} + {tool!r})
def take_back(order: str) -> None:
    book({team!r} + " took back " + order)
"""
AGENT = """
import counterfoil as cf

@cf.agent(name={agent!r})
def agent(order: str = "", child: str = "") -> str:
    if child:
        cf.join(cf.spawn(child, order=order))
        cf.wait_for_signal("go")
    try:
        return refund(order)
    except cf.Error as error:
        return str(error)
"""
REMOTE = """
import sys
with cf.Client({url!r}, token={token!r}).task({agent!r}, key=sys.argv[1]):
    try:
        print(refund("1"))
    except cf.Error as error:
        print(error)
"""


class Teams:
    """Each team has a folder, and writes to the same books."""

    def __init__(self, commands, root):
        self.commands, self.root, self.tool = commands, root, unique("refund")
        self.a, self.b, self.c = (unique(name) for name in "abc")
        (root / "books").touch()

    def tool_source(self, team, tool=None, edit=""):
        books = str(self.root / "books")
        return TOOL.format(books=books, tool=tool or self.tool, team=team, edit=edit)

    def write(self, folder, **modules):
        (path := self.root / folder).mkdir(exist_ok=True)
        for name, source in modules.items():
            (path / f"{name}.py").write_text(source)
        return path

    def app(self, team, agent, folder=None, **options):
        source = self.tool_source(team, **options) + AGENT.format(agent=agent)
        return self.write(folder or team, app=source)

    def worker(self, folder, app="app"):
        return self.commands.worker(app, 1, cwd=folder, PYTHONDONTWRITEBYTECODE="1")

    def refusal(self, folder, app="app"):
        ended = self.commands.run("worker", "--app", app, "--concurrency", 1, cwd=folder)
        assert ended.returncode == 2
        return ended.stderr

    def pay(self, agent, order="1"):
        return Run.start(agent, {"order": order}).result()

    def books(self):
        return (self.root / "books").read_text().splitlines()


@pytest.fixture
def teams(commands, tmp_path, watchdog):
    return Teams(commands, tmp_path)


@pytest.fixture
def paid_once(teams):
    """Team A has paid order 1, and its worker is down."""
    worker = teams.worker(teams.app("A", teams.a))
    assert teams.pay(teams.a) == "A paid 1"
    worker.stop()


def test_a_name_stays_with_an_owner_whose_worker_is_down(teams, paid_once):
    said = teams.refusal(teams.app("B", teams.b))
    assert f"Two tools are named {teams.tool}" in said and teams.a in said
    teams.worker(teams.root / "A")
    assert teams.pay(teams.a) == "A paid 1"
    assert teams.books() == ["A paid 1"]


def test_a_handover_moves_the_name_but_neither_keys_nor_effects(teams):
    teams.worker(teams.app("A", teams.a))
    assert teams.pay(teams.a) == "A paid 1"
    assert teams.commands.run("name", "hand-over", teams.tool, "--to", teams.b).returncode == 0
    last = reading.system_events(["name.assigned"])[-1]
    assert (last.header.actor, last.facts.how) == ("command", "handed_over")
    teams.worker(teams.app("B", teams.b))
    assert [teams.pay(teams.b), teams.pay(teams.b)] == ["B paid 1"] * 2
    order = unique("order")
    assert "Two tools are named" in teams.pay(teams.a, order)
    task = Run.start(teams.b, {"order": order})
    assert task.result() and task.id in text_search._by_key({order})

    managing.hand_over(COMMAND_LINE, teams.tool, teams.a)
    assert teams.pay(teams.a) == "A paid 1"
    parent = Run.start(teams.b, {"order": "2", "child": teams.a}).reaches("waiting", "signal")
    actions.cancel(COMMAND_LINE, parent.id)
    parent.reaches("cancelled")
    assert teams.books() == ["A paid 1", "B paid 1", f"B paid {order}", "A paid 2"]


def test_ordinary_deploys_need_no_admin_and_keep_the_keys(teams, paid_once):
    def importing(agent):
        return "from shared import refund\n" + AGENT.format(agent=agent)

    edited = teams.tool_source("A", edit=".strip()")
    renamed_again = unique("d")
    deploys = [
        # The only agent is renamed, on another machine.
        (teams.b, lambda: teams.app("A", teams.b, folder="elsewhere")),
        # It is renamed again and the tool is edited, in the first folder.
        (renamed_again, lambda: teams.app("A", renamed_again, edit=".lstrip()")),
        # The tool is edited and moved to another module.
        (teams.b, lambda: teams.write("moved", shared=edited, app=importing(teams.b))),
        # A second app imports that module.
        (teams.c, lambda: teams.write("second", shared=edited, app=importing(teams.c))),
    ]
    for agent, deploy in deploys:
        worker = teams.worker(deploy())
        assert teams.pay(agent) == "A paid 1"
        worker.stop()
    assert teams.books() == ["A paid 1"]


def test_an_app_may_be_split_between_two_workers(teams):
    def app(*agents):
        return "from shared import refund\n" + "".join(AGENT.format(agent=a) for a in agents)

    whole = teams.write("whole", shared=teams.tool_source("A"), app=app(teams.a, teams.b))
    worker = teams.worker(whole)
    assert teams.pay(teams.a) == "A paid 1"
    worker.stop()
    for agent, module in ((teams.b, "billing"), (teams.a, "returns")):
        edited = teams.tool_source("A", edit=f".removeprefix({module!r})")
        teams.worker(teams.write(module, shared=edited, **{module: app(agent)}), module)
        assert teams.pay(agent) == "A paid 1"
    assert teams.books() == ["A paid 1"]


def test_an_admin_can_say_that_two_tools_are_one(teams, paid_once):
    assert teams.commands.run("name", "share", teams.tool, "--with", teams.b).returncode == 0
    teams.worker(teams.app("B", teams.b))
    assert teams.pay(teams.b) == "A paid 1"
    listed = teams.commands.run("name", "list").stdout
    assert f"tool  {teams.tool}  agents {teams.a}, {teams.b}" in listed
    with pytest.raises(Forbidden):
        managing.hand_over(actor("operator"), teams.tool, teams.b)
    with pytest.raises(Invalid, match="has an owner"):
        managing.hand_over(COMMAND_LINE, unique("typo"), teams.b)
    managing.hand_over(COMMAND_LINE, teams.tool, teams.b)
    with pytest.raises(Conflict):
        managing.hand_over(COMMAND_LINE, teams.tool, teams.b)


@pytest.mark.parametrize(("command", "payments"), [("rename", 1), ("separate", 2)])
def test_a_renamed_tool_does_not_reuse_a_key_unasked(teams, paid_once, command, payments):
    teams.worker(teams.app("A", teams.a, folder="next", tool=(new := unique("pay_back"))))
    assert f"whether {teams.tool} and {new} are the same tool" in teams.pay(teams.a)
    assert teams.pay(teams.a, "2") == "A paid 2"
    assert teams.commands.run("name", command, teams.tool, new).returncode == 0
    assert teams.pay(teams.a) == "A paid 1"
    assert teams.books().count("A paid 1") == payments


def test_remote_processes_follow_the_same_rules(teams, paid_once, web, token_for_all):
    def run(team, agent, **options):
        script = "from app import *" + REMOTE.format(url=web.url, token=token_for_all, agent=agent)
        folder = teams.write(unique("host"), app=teams.tool_source(team, **options), run=script)
        command = [sys.executable, "run.py", unique("key")]
        env = os.environ | {"NO_PROXY": "127.0.0.1"}
        return subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=60)

    assert "Two tools are named" in run("B", teams.b)
    assert run("A", teams.c) == "A paid 1\n"
    assert "under Agents, Tool names" in run("A", teams.c, tool=unique("pay_back"))
    assert teams.books() == ["A paid 1"]


def test_an_agent_with_nothing_in_common_with_its_namesake_is_refused(teams, paid_once):
    source = teams.tool_source("B", unique("look_up")) + AGENT.format(agent=teams.a)
    folder = teams.write("B", helpdesk=source)
    assert f"Two agents are named {teams.a}" in teams.refusal(folder, "helpdesk")
    assert teams.commands.run("name", "release", teams.a).returncode == 0
    teams.worker(folder, "helpdesk")
    assert teams.pay(teams.a, "2") == "B paid 2"
