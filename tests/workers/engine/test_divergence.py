"""A task that diverges says where, whether its code has changed, and what to do about it."""

import uuid

import pytest

import counterfoil as cf
from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests as erasure
from ledger.format import packing
from tests.support.api import Api
from tests.support.processes import PROJECT
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import Run
from tests.support.waiting import unique
from workers import actions
from workers.engine.replay import differences

pytestmark = pytest.mark.slow

SOURCE = (PROJECT / "tests" / "support" / "drifting.py").read_text()


class App:
    """A copy of the drifting agents in a folder of its own, and a worker that runs it."""

    def __init__(self, commands, folder, target):
        self.commands, self.folder, self.worker = commands, folder, None
        self.suffix = unique("")
        project = str(PROJECT)
        self.env = {"TEST_SUFFIX": self.suffix, "TEST_TARGET": target.url, "PYTHONPATH": project}

    def deploy(self, source=SOURCE):
        if self.worker:
            self.worker.stop()
        (self.folder / "drifting.py").write_text(source)
        self.worker = self.commands.worker("drifting", 1, cwd=self.folder, **self.env)

    def start(self, agent="drifting", **input):
        return Run.start(agent + self.suffix, input).reaches("waiting", "signal")


@pytest.fixture
def app(commands, tmp_path, target, watchdog):
    app = App(commands, tmp_path, target)
    app.deploy()
    return app


def blocked(task):
    actions.signal(COMMAND_LINE, task.id, "go", None)
    return task.reaches("blocked").outcome


def test_unchanged_code_is_not_blamed_and_the_advice_works(app, target, order):
    task = app.start(order=order)
    reference = task.part(task.intent.arguments)["details"]["reference"]
    app.deploy()  # The same source, written anew and run by another process.
    forecast = app.commands.run("replay", "--app", "drifting", cwd=app.folder, **app.env).stdout
    said, operator = blocked(task), signed_in("operator", agents=[task.row.agent])
    page = operator.get(f"/tasks/{task.id}/")
    shown = [
        said,
        forecast,
        section(page, "block"),
        words(operator.get(f"/attention/blocked/{task.id}/")),
        Api.holding("operator").get(f"/tasks/{task.id}")["reason"],
    ]
    for text in (each.replace("&quot;", '"') for each in shown):
        assert f'Argument details.reference was "{reference}", and is now "' in text
        assert "Argument token differs" in text
        assert "code has not changed" in text
        assert "estore" not in text
        assert "hush" not in text
    assert "uuid4" in said
    assert "hush" not in page.text
    assert "estore" not in words(page)

    viewer = signed_in("viewer", agents=[task.row.agent])
    assert "its code has not changed" in words(viewer.get(f"/tasks/{task.id}/"))
    for path in (f"/tasks/{task.id}/", "/", f"/attention/blocked/{task.id}/"):
        seen = viewer.get(path)
        assert (seen.status_code, reference in seen.text) == (200, False)

    fix = f'reference = str(cf.uuid()) if cf.patched("stable") else "{reference}"'
    app.deploy(SOURCE.replace("reference = str(uuid.uuid4())", fix))
    actions.resume(COMMAND_LINE, task.id)
    assert (task.result(), len(target.refunds[order])) == ("done", 1)
    later = app.start(order=order + "2")
    actions.signal(COMMAND_LINE, later.id, "go", None)
    assert later.result() == "done"


def test_changed_code_is_blamed_until_it_is_restored(app, order):
    task = app.start(order=order)
    app.deploy(SOURCE.replace("[1, 2]", "[1, 3]"))
    said = blocked(task)
    assert "Argument details.lines[1] was 2, and is now 3." in said
    assert "Restore the earlier code" in said
    app.deploy()
    actions.resume(COMMAND_LINE, task.id)
    assert task.records("task.blocked", 2).facts.code_changed is False


def test_a_changed_prompt_is_noted_once_and_its_diff_is_a_payload(app, target, order):
    task, other = app.start("prompted", order=order), Run.unserved(unique("gone"), b"{}")
    app.deploy(SOURCE.replace("helpfull", "helpful"))
    forecast = app.commands.run("replay", "--app", "drifting", cwd=app.folder, **app.env)
    assert forecast.returncode == 0
    assert f"{task.id} {task.row.agent}: It would go on" in forecast.stdout
    assert forecast.stdout.count("- Be <b>helpfull</b>.\n    + Be <b>helpful</b>.\n") == 1
    assert f"{other.id} {other.row.agent}: Not checked, since this code has no" in forecast.stdout
    assert "prompt.changed" not in task.types()

    for claims in (2, 3):
        actions.signal(COMMAND_LINE, task.id, "go", None)
        task.records("task.claimed", claims)
        task.until(lambda: not task.row.worker, "the task to stop")
    assert (task.result(), target.passed[order].count("model")) == ("done", 2)
    assert (task.types().count("prompt.changed"), len(target.refunds[order])) == (1, 1)

    def page(role):
        return signed_in(role, agents=[task.row.agent]).get(f"/tasks/{task.id}/").text

    assert "<del>helpfull</del>" in page("operator") and "<b>" not in page("operator")
    assert "The recorded reply stands" in page("viewer") and "helpful" not in page("viewer")
    plan = erasure.preview(COMMAND_LINE, task.id)
    erasure.erase(COMMAND_LINE, "It was asked for.", plan.digest, task.id)
    assert "The recorded reply stands" in page("operator") and "helpful" not in page("operator")


def test_an_effect_is_compared_exactly_although_its_prompt_may_change(app, target, order):
    task = app.start("prompted", order=order)
    app.deploy(SOURCE.replace("helpfull", "helpful").replace(": replies}", ": replies[:1]}"))
    forecast = app.commands.run("replay", "--app", "drifting", cwd=app.folder, **app.env)
    for said in (blocked(task), forecast.stdout):
        assert 'Argument details.replies[1] was "A reply.", and is now absent.' in said
    assert (forecast.returncode, len(target.refunds[order])) == (1, 1)


def test_with_no_fingerprint_it_says_neither(app, order):
    app.deploy(SOURCE + "\ndel __file__\n")
    task = app.start(order=order)
    app.deploy()
    said = blocked(task)
    assert task.events("task.claimed")[0].facts.code is None
    assert "Argument details.reference was" in said
    assert "has changed" not in said
    assert "has not changed" not in said


def test_a_childs_input_is_named_and_its_new_value_withheld(app):
    said = blocked(app.start("parent"))
    assert 'Argument input.order was "order-' in said
    assert said.count("order-") == 1


@cf.step
def echo(value: str) -> str:
    return value


def test_a_remote_task_is_told_that_its_code_has_not_changed(remote, order):
    def enter():
        with remote.task(order, wait=False):
            echo(str(uuid.uuid4()))
            cf.wait_for_signal("go")

    with pytest.raises(cf.Pending):
        enter()
    with pytest.raises(cf.Blocked, match=r"(?s)Argument value was .* has not changed"):
        enter()


@pytest.mark.parametrize(
    ("was", "now", "said"),
    [
        ({"a": 1}, {"a": 1, "b": None}, "Argument b was absent, and is now null."),
        ({"a": [1]}, {"a": (1,)}, "Argument a was [ 1 ], and is now ( 1 )."),
        ({"a": 1}, {"a": True}, "Argument a was 1, and is now true."),
        ({"a": "x" * 500 + "10:01"}, {"a": "x" * 500 + "10:02"}, 'xx10:01", and is now …xx'),
        ({"a": list(range(9))}, {"a": []}, "a[2] was 2, and is now absent. There are more"),
        ({"key": {"k": "hush"}}, {"key": {"k": "hush!"}}, "key differs, and is withheld"),
        ({"key": "hush"}, {"renamed": 1}, "key differs, and is withheld"),
    ],
)
def test_a_difference_is_shown_where_it_is(was, now, said):
    recorded = codec.encode(was)
    public = packing.members(recorded) | ({"key": packing.WITHHELD} if "key" in was else {})
    found = differences.between(recorded, packing.joined(public), codec.encode(now), ())
    assert said in found
    assert "hush" not in found


@cf.model
def answer(prompt: str) -> str:
    return f"A reply to {prompt}"


def test_a_remote_task_takes_another_prompt_while_it_waits_but_not_once_it_has_ended(remote, order):
    def enter(key, prompt, *, waits=True):
        with remote.task(key, wait=False) as task:
            ids.append(task.id)
            reply = answer(prompt)
            if waits:
                cf.wait_for_signal("go")
        return reply

    ids = []
    with pytest.raises(cf.Pending):
        enter(order, "this")
    actions.signal(COMMAND_LINE, (task := Run(uuid.UUID(ids[0]))).id, "go", None)
    assert enter(order, "that") == enter(order, "that") == "A reply to this"
    assert task.types().count("prompt.changed") == 1
    enter(f"{order} ended", "this", waits=False)
    with pytest.raises(cf.TaskEnded, match="use another key"):
        enter(f"{order} ended", "that", waits=False)


def test_a_diff_leaves_out_what_a_long_prompt_has_kept():
    lines = [f"Rule {number}: {'be kind, ' * 30}always.\n" for number in range(500)]
    edited = [*lines[:7], lines[7].replace("always", "mostly"), *lines[8:], "And be brief."]
    first, added = differences.in_prompt({"system": "".join(lines)}, {"system": "".join(edited)})
    assert first["was"].startswith("…") and len(first["was"]) < 100 and "mostly" in first["now"]
    assert added == {"path": "system", "was": "", "now": "And be brief."}
