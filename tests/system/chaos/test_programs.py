"""A small run of generated programs. Each check is then shown its books, falsified."""

from dataclasses import replace

import pytest

from benchmarks.programs import checks, report
from benchmarks.programs.target import Entry

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results():
    return [each for batch in report.run(1, range(1, 121), jobs=1, patience=60) for each in batch]


@pytest.fixture(scope="module")
def results_on_a_runner():
    [batch] = report.run(3, range(1, 11), jobs=1, patience=60, on="runner")
    return batch


@pytest.mark.parametrize("batch", ["results", "results_on_a_runner"])
def test_generated_programs_do_what_they_mean(batch, request):
    results = request.getfixturevalue(batch)
    failures = sorted((r for r in results if r.violations), key=lambda r: len(r.case.source))
    assert not failures, "\n".join([*report.story(failures[0]), *report.summary(results)])


def test_the_replayed_run_takes_a_new_worker_for_each_effect_of_a_plain_program(results):
    plain = [r for r in results if not r.case.program.features & checks.CONCURRENT]
    assert any(result.unbroken.claims < result.unbroken.effects.total() for result in plain)
    for result in plain:
        assert result.replayed.claims >= result.replayed.effects.total()


def test_workers_die_and_tasks_are_paused_in_the_replayed_runs(results):
    remarks = {remark for result in results for remark in result.replayed.remarks}
    assert {checks.DIED, checks.PAUSED} <= remarks


# Each of these falsifies a run, or returns None if the run has nothing of the kind to falsify.


def _first(run, *, undoes):
    return next((entry for entry in run.entries if entry.undoes == undoes), None)


def _with(run, entry):
    return entry and replace(run, entries=(*run.entries, entry))


def _without(run, entry):
    return entry and replace(run, entries=tuple(e for e in run.entries if e != entry))


def one_effect_more(run):
    return _with(run, _first(run, undoes=False))


def an_effect_never_meant(run):
    return _with(run, Entry(False, "stray", "stray #1"))


def an_effect_while_paused(run):
    return replace(run, acted_while_paused=True)


def one_effect_fewer(run):
    """The item of a failure that the code meant is no excuse."""
    return _without(run, _first(run, undoes=False))


def a_meant_repeat_skipped(run):
    return _without(run, next((e for e in run.entries if e.receipt.endswith("#2")), None))


def a_failure_nobody_hears_of(run):
    alone = run.endings.keys() == {"first"} and ("first", "failed") in run.attention
    return replace(run, attention=frozenset()) if alone else None


def undone_twice(run):
    return _with(run, _first(run, undoes=True))


def undone_without_cause(run):
    effect = _first(run, undoes=False)
    return _with(run, effect._replace(undoes=True)) if effect and not run.undone else None


def not_undone(run):
    return _without(run, _first(run, undoes=True))


def left_standing_in_silence(run):
    alone = run.endings.keys() == {"first"} and ("first", "standing") in run.attention
    return replace(run, attention=frozenset()) if alone else None


def blocked(run):
    endings = run.endings | {"first": ("blocked", None)}
    return replace(run, endings=endings, attention=run.attention | {("first", "blocked")})


def told_another_receipt(run):
    status, result = run.endings["first"]
    return result and replace(run, endings=run.endings | {"first": (status, [*result[1:], "?"])})


FALSIFIED = [
    ("repeated_effects", one_effect_more),
    ("repeated_effects", an_effect_never_meant),
    ("repeated_effects", an_effect_while_paused),
    ("lost_effects", one_effect_fewer),
    ("lost_effects", a_meant_repeat_skipped),
    ("lost_effects", a_failure_nobody_hears_of),
    ("wrong_undoing", undone_twice),
    ("wrong_undoing", undone_without_cause),
    ("wrong_undoing", not_undone),
    ("wrong_undoing", left_standing_in_silence),
    ("wrong_endings", blocked),
    ("wrong_endings", told_another_receipt),
]


def _falsified(results, falsify):
    found = [(r, false) for r in results if not r.violations and (false := falsify(r.replayed))]
    assert found, "No program in the run can be falsified in this way."
    return found


@pytest.mark.parametrize(("check", "falsify"), FALSIFIED)
def test_a_check_trips_even_if_both_runs_go_wrong_alike(results, check, falsify):
    for result, false in _falsified(results, falsify):
        found = checks.check(result.case, false, false)
        assert check in found, "\n".join(report.story(result))
        assert "replay_differs" not in found


@pytest.mark.parametrize("falsify", [one_effect_more, one_effect_fewer, not_undone, blocked])
def test_a_replay_that_does_otherwise_is_caught(results, falsify):
    for result, false in _falsified(results, falsify):
        assert "replay_differs" in checks.check(result.case, result.unbroken, false)


def test_undoing_the_earliest_effect_first_is_caught(results):
    def backwards(run):
        done, undone = ([e for e in run.entries if e.undoes == undoes] for undoes in (False, True))
        return len(undone) > 1 and replace(run, entries=(*done, *reversed(undone)))

    found = [checks.check(r.case, false, false) for r, false in _falsified(results, backwards)]
    assert any("wrong_undoing" in each for each in found)


def test_a_loss_that_is_on_the_attention_page_is_only_a_wrong_ending(results):
    for result, false in _falsified(results, one_effect_fewer):
        found = checks.check(result.case, blocked(false), blocked(false))
        assert "wrong_endings" in found
        assert "lost_effects" not in found
