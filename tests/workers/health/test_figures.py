"""The figures of `scenario.py`, worked out here from its table and from no code."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import psycopg
import pytest
from django.db import connection
from prometheus_client.parser import text_string_to_metric_families

from console.health import numbers
from console.install import schema
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Agent, FollowerCursor
from ledger.sealing import sealer
from ledger.store import clock
from ledger.store.queries.watchdog import FIGURES
from tests.support.api import Api
from tests.support.ledgers import Ledger
from tests.support.processes import PROJECT
from tests.support.signed_in import POLL, section, signed_in, visitor, words
from tests.support.tasks import Run
from tests.workers.health.scenario import Story, tell
from workers.health import rollups
from workers.schedules import managing
from workers.watchdog import duties

pytestmark = pytest.mark.slow

DESK = {
    "completion_rate": 3 / 5,  # A, B and C, but not D or E.
    "accuracy": 2 / 3,  # B's second mark replaces its first.
    "time_to_complete": (100 + 200 + 300) / 3,
    "crash_rate": 2 / 8,  # B ran twice and E three times. A shutdown is no crash.
    "time_to_recovery": (30 + 10) / 2,  # B's lasts until its call is settled.
    "retry_rate": 2 / 7,  # A tried once, B twice, and C's step twice and its model twice.
    "idempotency_hit_rate": 1 / 2,
    "approval_wait": (60 + 180) / 2,  # E's request was withdrawn.
    "spend": 0.25,
}
BOTH = DESK | {
    "completion_rate": 4 / 6,
    "time_to_complete": (100 + 200 + 300 + 40) / 4,
    "crash_rate": 2 / 9,
    "retry_rate": 2 / 8,
    "spend": 1.75,
}


def catch_up():
    sealer.seal(COMMAND_LINE.id)
    while rollups.advance():
        pass


@pytest.fixture(scope="module")
def morning(ledger, tmp_path_factory):
    with Ledger.new(tmp_path_factory.mktemp("health")).in_use():
        schema.migrate()
        start = clock.now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=5)
        tasks = tell(start)
        Agent.objects.create(name="desk")
        catch_up()
        yield SimpleNamespace(start=start, tasks=tasks, api=Api.holding("admin"))


def totals(api, **query):
    figures = api.get("/health", **query)["figures"]
    return {name: figure["total"]["value"] for name, figure in figures.items()}


def scrape(api):
    response = visitor().get("/metrics", headers={"Authorization": f"Bearer {api.token}"})
    assert response.status_code == 200
    return {
        (sample.name.removeprefix("counterfoil_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


@pytest.mark.parametrize("window", ["24h", "7d", "30d", "90d"])
def test_the_figures_match_the_scenario(morning, window):
    assert totals(morning.api, window=window) == pytest.approx(BOTH)
    assert totals(morning.api, window=window, agent="desk") == pytest.approx(DESK)


def test_each_falls_in_its_own_hour_and_agent(morning):
    figures = morning.api.get("/health")["figures"]

    def hours(name):
        return [b["value"] for b in figures[name]["buckets"] if b["value"] is not None]

    assert hours("completion_rate") == [1, 2 / 4]
    assert hours("accuracy") == [1 / 2, 1]  # By when the task completed, not when it was marked.
    assert hours("approval_wait") == [60, 180]
    first = next(b for b in figures["crash_rate"]["buckets"] if b["count"])
    assert (first["start"], first["out_of"]) == (f"{morning.start:%Y-%m-%dT%H:%M:%SZ}", 3)
    flags = {agent: r["flagged"] for agent, r in figures["crash_rate"]["agents"].items()}
    assert flags == {"desk": True, "mailer": False}
    assert set(totals(morning.api, window="1h").values()) == {None}


@pytest.mark.parametrize(
    ("figure", "query", "expected"),
    [
        ("completion_rate", {}, "D"),
        ("completion_rate", {"measure": "killed"}, "E"),
        ("accuracy", {}, "B"),
        ("accuracy", {"measure": "right"}, "CA"),
        ("time_to_complete", {"limit": 1}, "CBAF"),
        ("time_to_complete", {"agent": "mailer"}, "F"),
        ("crash_rate", {}, "EB"),
        ("time_to_recovery", {}, "BE"),
        ("retry_rate", {"limit": 1}, "CB"),
        ("idempotency_hit_rate", {}, "C"),
        ("approval_wait", {}, "DA"),
        ("spend", {}, "FC"),
        ("spend", {"measure": "unpriced"}, "C"),
    ],
)
def test_a_figure_leads_to_its_tasks(morning, figure, query, expected):
    found = morning.api.all(f"/health/{figure}/tasks", **query)
    assert [row["task"] for row in found] == [morning.tasks[name] for name in expected]


def test_the_page_defines_flags_and_links(morning):
    client = signed_in("viewer")
    page = client.get("/health/")
    said = section(page, "crash_rate")
    assert "22.2% 2 of 9 runs Above 1%" in said and "A run is a worker taking a task up" in said
    assert "lowest 60\xa0s, highest 3\xa0min" in page.text
    version = re.search('data-version="(.*?)"', page.text)[1]
    assert client.get("/health/", headers=POLL | {"X-Shown": version}).status_code == 204
    first_point = re.search(r'<a href="(\?.*?)#tasks" aria', client.get("/health/crash_rate/").text)
    listed = client.get(f"/health/crash_rate/{first_point[1].replace('&amp;', '&')}").text
    assert [name for name, id in morning.tasks.items() if id in listed] == ["B"]


@pytest.mark.parametrize(
    "query", ["window=2h", "agent=nobody", "bucket=noon", "measure=runs", "page=0", "colour=red"]
)
def test_a_filter_that_cannot_be_read_is_refused(morning, query):
    assert signed_in("viewer").get(f"/health/spend/?{query}").status_code == 400
    assert morning.api.send("GET", f"/health/spend/tasks?{query}").status_code == 400


def test_metrics_have_the_same_figures(morning):
    found = scrape(morning.api)
    for name, value in DESK.items():
        suffix = "_seconds" if "time" in name or "wait" in name else ""
        assert found[name + suffix, "desk", "24h"] == pytest.approx(value)
    assert (found["crashes_total", "desk"], found["runs_total", "desk"]) == (2, 8)
    assert (found["model_cost_total", "mailer"], found["model_tokens_total", "desk"]) == (1.5, 240)


def test_metrics_need_a_token_that_may_see_tasks(morning):
    refused = signed_in("admin").get("/metrics")
    assert refused.status_code == 401 and "Bearer" in refused["WWW-Authenticate"]
    for token, status in (("wrong", 401), (Api.holding("service").token, 403)):
        response = visitor().get("/metrics", headers={"Authorization": f"Bearer {token}"})
        assert response.status_code == status and "counterfoil_" not in response.text


def test_metrics_show_queue_age_and_sealing_lag_and_all_that_the_alerts_name(morning, undone):
    catch_up()
    assert scrape(morning.api)["sealing_lag_seconds",] == 0
    undone()
    Story("desk", clock.now() - timedelta(minutes=10)).lose(0, "shutdown")
    found = scrape(morning.api)
    assert found["queue_age_seconds", "desk"] >= 600 and found["sealing_lag_seconds",] >= 600
    assert found["tasks", "desk", "queued"] == 1
    text = visitor().get("/metrics", headers={"Authorization": f"Bearer {morning.api.token}"}).text
    manual = PROJECT.joinpath("docs/monitoring.md").read_text()
    named = set(re.findall(r"counterfoil_\w+", manual))
    assert len(named) > 10 and named <= set(re.findall(r"# TYPE (\w+)", text))


def test_an_account_limited_to_one_agent_sees_no_other(morning):
    api, client = Api.holding("viewer", agents=["desk"]), signed_in("viewer", agents=["desk"])
    assert totals(api) == pytest.approx(DESK)
    assert [row["task"] for row in api.all("/health/spend/tasks")] == [morning.tasks["C"]]
    assert {key[1] for key in scrape(api)} == {"desk"}
    assert "Use: desk." in api.refused(400, "invalid_parameter", "GET", "/health", agent="mailer")
    for path in ("/health/", "/health/spend/", "/agents/"):
        text = client.get(path).text
        assert "mailer" not in text and morning.tasks["F"] not in text
    assert "0.25" in words(client.get("/health/"))


def test_rebuilding_and_racing_in_small_batches_give_the_same_sums(morning, monkeypatch):
    before = morning.api.get("/health", window="90d")["figures"]
    rollups.rebuild(COMMAND_LINE)
    assert totals(morning.api) == pytest.approx(BOTH)
    monkeypatch.setattr(rollups, "BATCH", 3)
    with monkeypatch.context() as stopped:
        stopped.setattr(rollups, "_take_batch", lambda: False)
        rollups.rebuild(COMMAND_LINE)
    assert set(totals(morning.api).values()) == {None}

    def race(_):
        while rollups.FOLLOWER.backlog():
            rollups.advance()
        connection.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(race, range(3)))
    assert morning.api.get("/health", window="90d")["figures"] == before


def test_the_probe_names_the_roll_up_only_when_there_are_new_leaves(morning):
    catch_up()
    FollowerCursor.objects.update(at=morning.start)
    assert FIGURES not in duties.look()[1]
    Api.holding("viewer")
    sealer.seal(COMMAND_LINE.id)
    assert FIGURES in duties.look()[1]


def test_queries_do_not_grow_with_rows(morning, monkeypatch, publish):
    client, asked, execute = signed_in("admin"), [], psycopg.Cursor.execute

    def counting(cursor, sql, *arguments, **options):
        asked.append(str(sql))
        return execute(cursor, sql, *arguments, **options)

    def grow(number):
        story = Story(agent := publish(topics=[f"topic{number}"]), morning.start)
        story.ask_model(1, 5)
        story.add(2, f.TaskCompleted())
        Run.unserved(agent, b"{}")
        managing.add(COMMAND_LINE, agent, "daily", managing.ScheduleChoices("@daily", "UTC"))
        return agent

    def count(path):
        for _ in range(2):  # The first may record an opening.
            asked.clear()
            bearer = {"Authorization": f"Bearer {morning.api.token}"}
            assert client.get(path, headers=bearer).status_code == 200
        return len([sql for sql in asked if sql != "SELECT ledger_now()"])

    monkeypatch.setattr(psycopg.Cursor, "execute", counting)
    paths = ["/health/", "/health/spend/", "/agents/", f"/agents/{grow(0)}/", "/schedules/"]
    paths += ["/metrics", *(f"/api/v1/{n}" for n in ("health", "workers", "backlogs", "schedules"))]
    few = {path: count(path) for path in paths}
    for number in range(1, 6):
        grow(number)
    catch_up()
    assert {path: count(path) for path in paths} == few and min(few.values()) > 2


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        (1, "ratio", "100%"),
        (0, "ratio", "0%"),
        (0.999999, "ratio", ">99.99%"),
        (0.000001, "ratio", "<0.01%"),
        (0.25, "seconds", "250\xa0ms"),
        (9000, "seconds", "2.5\xa0h"),
        (0.00042, "money", "0.00042"),
        (1200, "money", "1,200.00"),
    ],
)
def test_rounding_hides_nothing(value, unit, shown):
    assert numbers.amount(value, unit) == shown
