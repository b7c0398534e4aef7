"""After a changed prompt, which effects go on and which need a person, wherever the task runs."""

import contextlib
import importlib
import json

import pytest

import counterfoil as cf
from ledger.access.actors import COMMAND_LINE
from tests.support.processes import PROJECT
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run
from tests.support.waiting import unique
from workers import actions

pytestmark = pytest.mark.slow

SOURCE = (PROJECT / "tests" / "support" / "drifting.py").read_text()
BEFORE = ["Be helpfull.", "the baker", 9001]
REWORDED = ["Answer with scrupulous care.", "the baker", 9001]
OTHER_DATA = ["Be helpfull.", "the miller", 9002]


class Judge:
    """Runs the agent `judging` on a worker, on a runner, or as a remote task in this process."""

    def __init__(self, where, folder, request):
        self.where, self.folder, self.get = where, folder, request.getfixturevalue
        self.suffix, self.process, self.inputs = unique(""), None, {}
        self.env = {"TEST_SUFFIX": self.suffix, "TEST_TARGET": self.get("target").url}

    def deploy(self, source=SOURCE):
        (self.folder / f"{(module := unique('judging'))}.py").write_text(source)
        if self.where == "remote":
            for name, value in self.env.items():
                self.get("monkeypatch").setenv(name, value)
            self.get("monkeypatch").syspath_prepend(self.folder)
            self.module = importlib.import_module(module)
            return
        env, commands = self.env | {"PYTHONPATH": str(PROJECT)}, self.get("commands")
        env |= self.get("runner_env") if self.where == "runner" else {}
        self.process = getattr(commands, self.where)(module, 1, cwd=self.folder, **env)

    def start(self, how):
        order = unique("order")
        (file := self.folder / order).write_text(json.dumps(BEFORE))
        given = {"order": order, "file": str(file), "how": how}
        if self.where == "remote":
            self.enter(given)
            task = self.get("remote").run(order)
        else:
            task = Run.start("judging" + self.suffix, given)
        self.inputs[task.id] = given
        return task.reaches("waiting", "signal")

    def enter(self, given):
        if self.where == "remote":
            with contextlib.suppress(cf.Pending, cf.Blocked):
                self.module.judge_in(self.get("remote").task(given["order"], wait=False), given)

    def go_on(self, task, data):
        given = self.inputs[task.id]
        (self.folder / given["order"]).write_text(json.dumps(data))
        actions.signal(COMMAND_LINE, task.id, "go", None)
        self.enter(given)

    def effects(self, task):
        return len(self.get("target").refunds[self.inputs[task.id]["order"]])


@pytest.mark.parametrize("where", ["worker", "runner", "remote"])
def test_an_effect_needs_a_person_only_if_it_may_be_about_other_data(
    where, tmp_path, watchdog, request
):
    (judge := Judge(where, tmp_path, request)).deploy()
    for how in ("recorded", "looked up"):
        judge.go_on(task := judge.start(how), REWORDED)
        assert (task.result(), judge.effects(task)) == (None, 1), how
        assert task.records("prompt.changed").facts.from_outside
    judge.go_on(task := judge.start("read"), BEFORE)
    assert (task.result(), task.events("prompt.changed")) == (None, [])

    for how in ("recorded", "looked up", "read"):  # Only the first has the prompt's value.
        judge.go_on(task := judge.start(how), OTHER_DATA)
        assert (task.reaches("blocked").row.blocked, judge.effects(task)) == ("prompt_changed", 0)
        assert "with a value in details" in task.outcome
    page = words(signed_in("operator", agents=[task.row.agent]).get(f"/tasks/{task.id}/"))
    assert "resume it if the reply still applies" in page and "9002" in page
    actions.resume(COMMAND_LINE, task.id)
    judge.enter(judge.inputs[task.id])
    assert (task.result(), judge.effects(task)) == (None, 1)


def test_a_prompt_that_is_rewritten_in_the_code_holds_nothing_back(tmp_path, watchdog, request):
    (judge := Judge("runner", tmp_path, request)).deploy()
    same, other = judge.start("read"), judge.start("read")
    judge.process.stop()
    judge.deploy(SOURCE.replace("Is {customer} a fraud?", "Weigh up whether {customer} cheats."))
    judge.go_on(same, BEFORE)
    assert (same.result(), judge.effects(same)) == (None, 1)
    assert not same.records("prompt.changed").facts.from_outside
    judge.go_on(other, OTHER_DATA)  # The deploy does not hide that the data has changed too.
    assert (other.reaches("blocked").row.blocked, judge.effects(other)) == ("prompt_changed", 0)
