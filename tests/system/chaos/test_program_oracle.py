"""The generator's oracle, on programs small enough to work out by eye."""

import subprocess
import sys

from benchmarks.programs import shapes as s
from benchmarks.programs.generator import generate
from benchmarks.programs.meaning import Model
from tests.support.processes import PROJECT

START = s.Act("start", ("first",))
CHECK = s.Call("check", "lookup", kept=False)
DECIDE = s.Signal(s.DECISION)


def meant(body, *acts, down=(), compensates=False):
    nobody = frozenset()
    stages = (s.Function("main", body),)
    model = Model(s.Program(stages, True, compensates, frozenset(down), nobody, nobody, (), nobody))
    for act in (START, *acts):
        model.apply(act)
    return model.meant()


def retry(*mends):
    return s.Act("retry", ("first",), mends)


def pay(name):
    return s.Call("pay", name)


def test_a_retry_of_a_batch_pays_only_whom_it_missed():
    wages = (s.Loop("abc", (s.Call("check", "account {item}"), pay("wage {item}")), "first"),)
    before = meant(wages, down=["account a"])
    after = meant(wages, retry("account a"), down=["account a"])
    assert (before.effects, before.failures) == ({"wage b": 1, "wage c": 1}, {"first"})
    assert (after.effects, after.failures) == ({"wage a": 1, "wage b": 1, "wage c": 1}, set())


def test_a_handled_error_stands_though_its_cause_is_mended():
    settle = (s.Try((pay("card"),), (pay("bank"), CHECK)),)
    found = meant(settle, retry("card", "lookup"), down=["card", "lookup"])
    assert found.endings == {"first": ("completed", ["bank #1"])}


def test_a_fallback_gets_the_first_result_once_and_a_further_repeat_runs():
    timed = s.Timed("timeout", "t", (s.Call("pay", "x", False),), s.Signal("never"), (pay("x"),))
    assert meant((timed,)).effects == {"x": 1}
    assert meant((timed, pay("x"))).endings == {"first": ("completed", ["x #1", "x #2"])}


def test_a_repeat_after_a_plain_error_is_meant():
    assert meant((s.Try((pay("x"), CHECK), (pay("x"),)),), down=["lookup"]).effects == {"x": 2}


def test_an_effect_is_undone_only_when_no_fork_relies_on_it():
    body = (s.Call("reserve", "hall"), DECIDE)
    acts = [s.Act("fork", ("first", "fork")), s.Act("cancel", ("first",))]
    one, both = meant(body, *acts), meant(body, *acts, s.Act("cancel", ("fork",)))
    assert (one.undone, one.standing) == (set(), {"first": {"hall #1"}})
    assert (both.effects, both.undone) == ({"hall": 1}, {"hall #1"})


def test_what_a_failure_undid_is_done_again():
    body = (s.Call("reserve", "hall"), CHECK)
    found = meant(body, retry("lookup"), down=["lookup"], compensates=True)
    assert (found.undone, found.endings) == ({"hall #1"}, {"first": ("completed", ["hall #2"])})


def test_every_program_is_valid_python():
    for number in range(1000):
        compile(generate(1, number).source, "<program>", "exec")


def test_a_seed_gives_the_same_programs_in_any_process_and_without_the_product():
    code = """
import sys
from benchmarks.programs.generator import generate
for case in (generate(7, number) for number in range(300)):
    print(case.source, *case.acts, sorted(case.meant[-1].effects.items()), case.die_at)
assert not {"counterfoil", "ledger", "workers"} & sys.modules.keys()
"""
    root = PROJECT
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=root, env={"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
