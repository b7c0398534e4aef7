import pytest

from counterfoil import codec
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import reading
from ledger.store.database import query
from tests.support.api import Api
from tests.support.signed_in import section, signed_in, words
from workers.models import Schedule
from workers.schedules import inputs, ticking

pytestmark = pytest.mark.slow

TIMING = {"name": "leap", "cron": "0 9 29 2 *", "zone": "europe/paris"}
INPUT = {"region": "private-north", "pin": "private-1234"}


def history(id):
    types = [type for type, facts in f.TYPES.items() if issubclass(facts, f.ScheduleFacts)]
    return [e for e in reading.system_events(types) if str(e.facts.schedule) == id]


def test_each_change_is_one_event_and_the_input_is_never_in_clear(agent):
    api = Api.holding("operator", agents=[agent])
    added = api.post("/schedules", {"agent": agent, "input": INPUT, **TIMING}, 201)
    path = f"/schedules/{added['id']}"
    assert (added["zone"], added["input"]) == ("Europe/Paris", {"region": "private-north"})
    assert [tick[4:] for tick in added["upcoming"]] == ["-02-29T08:00:00Z"] * 5
    assert Api.holding("viewer").get(path)["omitted"] == {"input": "withheld"}
    assert "private" not in str(query("SELECT * FROM workers_schedule"))
    for _ in range(2):
        moved = api.send("PATCH", path, {"zone": "Asia/Tokyo"}).json()
        assert moved["next_at"].endswith("T00:00:00Z")

    row = Schedule.objects.get(id=added["id"])
    ticking.tick(row.id, "watchdog:test", row.next_at)
    task = Task.objects.get(id=api.get(path)["last_task"])
    assert codec.decode(reading.part(task.id, task.input, secrets=True)).items() > INPUT.items()
    assert "private-1234" not in str(api.get(f"/tasks/{task.id}"))
    assert [t["id"] for t in api.all("/tasks", starter=added["actor"])] == [str(task.id)]

    assert api.post(f"{path}/pause")["status"] == "paused"
    api.refused(409, "already_paused", "POST", f"{path}/pause")
    api.post(f"{path}/resume"), api.send("DELETE", path)
    api.refused(404, "not_found", "GET", path)
    events = history(added["id"])
    verbs = ["added", "changed", "paused", "resumed", "removed"]
    assert [event.header.type for event in events] == [f"schedule.{verb}" for verb in verbs]
    assert {e.header.actor for e in events} == {api.account.actor_id}
    assert "private" not in str(events)


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        ({"input": {}}, "invalid_input", "'region' is a required property"),
        ({"input": INPUT | {"least": "much"}}, "invalid_input", "least"),
        ({"input": INPUT | {"scheduled_at": "x"}}, "invalid_input", "Leave out scheduled_at"),
        ({"name": "two words"}, "invalid_name", "letters, digits"),
        ({"agent": "nobody"}, "unknown_agent", "No worker has published"),
        ({"missed": "all"}, "invalid_schedule", "Let overlapping ticks wait"),
        ({"cron": "daily"}, "invalid_cron", "1 field,"),
    ],
)
def test_a_bad_schedule_is_refused(agent, change, code, cause):
    body = {"agent": agent, "input": INPUT, **TIMING} | change
    assert cause in Api.holding("operator").refused(400, code, "POST", "/schedules", body)
    assert not Schedule.objects.filter(agent=agent)


def test_the_pages_preview_add_and_change_and_lose_nothing_typed(agent):
    client, new = signed_in("operator"), f"/agents/{agent}/schedule/"
    form = {"name": "leap", "cron": TIMING["cron"], "time_zone": "Paris", "input.region": "north"}
    refused = client.post(new, form)
    assert refused.status_code == 400 and "Did you mean Europe/Paris?" in words(refused)
    assert "north" in refused.text and "input.scheduled_at" not in refused.text
    form["time_zone"] = "Europe/Paris"
    assert "09:00 CET" in section(client.post(new, form | {"action": "preview"}), "upcoming")
    assert not Schedule.objects.filter(agent=agent)
    page = client.post(new, form).url
    assert client.post(new, form).status_code == 409
    client.post(page, {"action": "input", "input.region": "<b>south", "input.least": "1,250.50"})
    client.post(page, {"action": "timing", **form, "overlap": "wait"})
    row = Schedule.objects.get(agent=agent)
    assert (inputs.load(row), row.overlap) == ({"region": "<b>south", "least": "1250.50"}, "wait")
    assert "&lt;b&gt;south" in client.get(page).text
    assert "south" not in signed_in("viewer").get(page).text


def test_the_command(agent, commands):
    add = ("schedule", "add", agent, "leap", "--cron", TIMING["cron"], "--zone", "Europe/Paris")
    refused = commands.run(*add, "--input", "{region: north}")
    assert refused.returncode == 1 and "--input cannot be read" in refused.stderr
    added = commands.run(*add, "--input", '{"region": "north"}')
    assert added.stdout == f"{Schedule.objects.get(agent=agent).id}\n"
    assert "09:00 CET" in added.stderr
    commands.run("schedule", "change", agent, "leap", "--missed", "skip")
    commands.run("schedule", "pause", agent, "leap")
    assert "missed=skip  overlap=skip  paused" in commands.run("schedule", "list").stdout
