"""Matches on the pages, over the API and by command."""

import base64
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ledger.access.actors import COMMAND_LINE
from ledger.models import Difference
from ledger.statements import differences
from tests.support.api import Api
from tests.support.books import Books, day
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import Run

LISTS = ["matched", "differing", "duplicated", "only_in_statement", "only_in_ledger"]


@pytest.fixture
def books(ledger):
    """Other tests' differences are explained first, since these count what is on Attention."""
    if left := differences.unexplained(COMMAND_LINE):
        differences.explain_all(COMMAND_LINE, left, "Left by another test.")
    return Books()


def test_the_command_and_the_api_agree(books, commands, tmp_path):
    books.call("a", 1), books.call("b", 2)
    given = {"tool": books.tool, "reference": "source_id=result.id", "amount": "gross=amount"}
    given |= {"since": day(-1), "until": day(1)}
    flags = [word for name, value in given.items() for word in (f"--{name}", value)]

    def run(text, *more):
        (tmp_path / "s.csv").write_text(text)
        return commands.run("match", tmp_path / "s.csv", *flags, *more)

    agreeing, differing = "source_id,gross\na,1\nb,2\n", "source_id,gross\na,1\nb,3\nc,4\n"
    done = run(agreeing)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Matched: 2")
    done = run("id,gross\n")
    assert (done.returncode, "no column 'source_id'" in done.stderr) == (2, True)
    done = run(differing, "--json")
    printed = json.loads(done.stdout)
    assert done.returncode == 1
    assert [[e["reference"] for e in printed[n]] for n in LISTS] == [["a"], ["b"], [], ["c"], []]

    api, file = Api.holding("auditor"), base64.b64encode(differing.encode()).decode()
    answer = api.post("/matches", given | {"file": file}, 201)
    assert [answer[name] for name in LISTS] == [printed[name] for name in LISTS]
    assert api.get(f"/matches/{answer['id']}")["sha256"] == printed["sha256"]
    assert api.get("/matches")["results"][0]["id"] == answer["id"]
    api.refused(400, "unreadable_statement", "POST", "/matches", given | {"file": ""})
    api.refused(400, "invalid_field", "POST", "/matches", given | {"file": differing})
    [stray] = api.all("/differences", kind="only_in_statement")
    assert api.post(f"/differences/{stray['id']}/explain", {"reason": "Phone."})["open"] is False
    body = {"kind": "differing", "reason": "A fee."}
    assert api.post(f"/matches/{answer['id']}/explain", body) == {"explained": 1}
    assert api.all("/differences") == []


def test_a_refused_upload_keeps_the_choices(books):
    books.call("a", 1)
    form = {"tool": books.tool, "reference_column": "id", "reference_field": "result.id"}
    form |= {"amount_column": "gross", "amount_field": "totl", "action": "record"}
    file = SimpleUploadedFile("<b>.csv", b"id,gross\na,1\n")
    page = signed_in("operator").post("/audit/statements/", form | {"file": file})
    assert (page.status_code, "has a field 'totl'" in words(page)) == (400, True)
    assert 'value="totl"' in page.text and '<option value="gross" selected>' in page.text


def test_many_differences_do_not_bury_attention(books):
    books.call("a", 1)
    client = signed_in("auditor")
    books.match("a,1", "<b>first,1")
    assert "&lt;b&gt;first" in client.get("/").text
    assert "first" not in section(
        signed_in("viewer").get("/?section=others&kind=difference"), "others"
    )
    match, _ = books.match("a,1", *(f"stray_{number},1" for number in range(1200)))
    home = words(client.get("/"))
    assert "1,201 differences from statements" in home and "stray_" not in home
    assert "stray_" in words(client.get("/?kind=difference"))
    page = f"/audit/statements/{match.id}/"
    assert "stray_50" in words(client.get(f"{page}?after=50"))
    assert client.get(f"/tasks/{match.id}/").status_code == 200
    assert client.post(page, {"reason": "Another shop's."}).status_code == 303
    [left] = differences.unexplained(COMMAND_LINE)
    client.post(f"/attention/difference/{left.id}/", {"action": "close", "reason": "Known."})
    assert not differences.unexplained(COMMAND_LINE)


def test_a_call_in_doubt_is_settled_from_the_statement(books):
    books.call("a", 1)
    keyed, alike, wrong = (books.call("doubt", amount) for amount in (5, 6, 7))
    rows = ["a,1,", f"re_5,5,{keyed.id}", "re_6,6,", f"re_7,70,{wrong.id}"]
    match, _ = books.match(*rows, header="source_id,gross,memo")
    of = {row.calls[0]: row for row in Difference.objects.filter(task=match.id)}
    assert [of[str(call.id)].why for call in (keyed, alike)] == ["in_doubt", "like_a_doubt"]

    page, client = f"/audit/differences/{of[str(keyed.id)].id}/", signed_in("operator")
    assert "re_5" in client.get(page).text.partition(f'id="settle-{keyed.id}"')[2]
    form = {"intent": keyed.id, "attempt": 1, f"result {keyed.id}": '{"id": "re_5"}'}
    assert signed_in("auditor").post(page, form).status_code == 403
    assert client.post(page, form).status_code == 303
    task = Run(keyed.task)
    assert task.part(task.intent.result) == {"id": "re_5"}
    assert match.facts.file in task.part(task.events("intent.resolved")[0].facts.parts["reason"])
    assert "was settled" in section(client.get(page), "explanation")

    api = Api.holding("operator")
    for call, stays_open in [(alike, False), (wrong, True)]:
        body = {"intent": str(call.id), "attempt": 1, "result": {"id": "re"}}
        line = api.post(f"/differences/{of[str(call.id)].id}/settle", body)
        assert (line["ledger"][0]["status"], line["open"]) == ("succeeded", stays_open)
