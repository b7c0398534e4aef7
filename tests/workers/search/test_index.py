"""The word index, in a ledger where nothing seals or follows events unless a test does."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from pydantic import SecretStr

from console.install import schema
from counterfoil import codec
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import marking
from ledger.format import facts as f
from ledger.models import Part
from ledger.sealing import sealer
from ledger.store import database, writer
from ledger.store.queries.watchdog import WORDS
from tests.ledger.erasure.support import erase, expire
from tests.support.api import Api
from tests.support.ledgers import Ledger, as_superuser
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, actor, tamper
from tests.support.unattended import WORKER, Unattended
from tests.support.waiting import unique, until
from workers import actions
from workers.models import SearchEntry
from workers.search import entries, task_search, text_search, word_index
from workers.watchdog import duties


@pytest.fixture(scope="module")
def quiet(ledger, tmp_path_factory):
    with Ledger.new(tmp_path_factory.mktemp("search")).in_use() as own:
        schema.migrate()
        yield own
    as_superuser(f"DROP DATABASE {own.database} WITH (FORCE)")


@pytest.fixture
def idle(quiet):
    catch_up()
    return Unattended()


@pytest.fixture
def word():
    return "".join(chr(ord("a") + int(digit, 16)) for digit in uuid4().hex)


def catch_up():
    sealer.seal(COMMAND_LINE.id)
    while word_index.advance():
        pass


def found(query, by=COMMAND_LINE):
    result = text_search.find(by, query)
    assert not result.behind
    return set(result.rows.values_list("id", flat=True))


def always(check):
    """The answer is the same before the events are sealed, before they are indexed, and after."""
    for step in (lambda: None, lambda: sealer.seal(COMMAND_LINE.id), catch_up):
        step()
        check()


def has_hash(word):
    [hash], _ = entries.hashed(entries.words.of_query(word))
    return SearchEntry.objects.filter(hashes__contains=[hash]).exists()


def test_a_task_is_found_by_its_case_its_input_and_its_results(idle):
    titled = idle.succeeded({"id": "re_7", "amount": 1009}, "Ticket 1008: the kettle leaks")
    plain = idle.start(ticket="1009", letter="teapot " * 30, days=7, pin=SecretStr("opensesame"))
    actions.describe(COMMAND_LINE, plain.id, {"key": "PR-2", "subjects": ["Ann@Example.org"]})
    expected = dict.fromkeys(["1008", "#1008", "Ticket 1008", "RE_7", "kettle re_7"], titled)
    expected |= dict.fromkeys(["1009", "ticket 1009", "pr2", "ann@example.org"], plain)

    def check():
        assert {q: found(q) for q in expected} == {q: {task.id} for q, task in expected.items()}
        assert not any(map(found, ["1008 1009", "teapot", "opensesame", "re_8", "…"]))

    always(check)
    with_text = "SELECT FROM workers_searchentry entry WHERE entry::text ILIKE '%kettle%'"
    assert has_hash("kettle") and not database.query(with_text)


def test_a_task_is_found_by_an_id_in_the_arguments_of_a_call_that_has_no_result(idle, word):
    sent = idle.doubt(charge="ch_1007", note=word, card=SecretStr("tok_4242"))

    def check():
        assert found("ch_1007") == found("CH 1007") == {sent.task}
        assert not any(map(found, ["ch_1008", word, "tok_4242"]))

    always(check)


def test_a_new_title_replaces_the_old(idle, word):
    task = idle.write(lambda _: None, f"old{word}")
    catch_up()
    actions.describe(COMMAND_LINE, task.id, {"title": f"new{word}"})

    def check():
        assert (found(f"old{word}"), found(f"new{word}")) == (set(), {task.id})

    always(check)


def test_the_words_of_a_long_task_count_together(idle, word, monkeypatch):
    monkeypatch.setattr(entries, "EVENTS_PER_BLOCK", 4)
    task = idle.succeeded({"id": f"re{word}"}, word)
    idle.write(lambda _: None, word)

    def check():
        assert found(f"{word} re{word}") == {task.id}

    always(check)
    assert SearchEntry.objects.filter(task=task.id).count() == 2


def fork_of(task):
    created = f.TaskCreated(version="1", origin=f.Origin(kind="fork", task=task.id, seq=2))
    writer.create(id := uuid4(), WORKER, task.row.agent, lambda d: d.add(created, input=b"{}"))
    return Run(id)


def test_words_find_a_tasks_forks_and_an_id_finds_only_the_task(idle, word):
    source = idle.succeeded({"id": word})
    first, second = fork_of(source), fork_of(source)
    third = fork_of(second)
    actions.describe(COMMAND_LINE, third.id, {"title": f"later{word}"})
    family = {source.id, first.id, second.id, third.id}
    assert found(word) == found(f"later{word}") == family
    assert found(str(first.id)) == {first.id}


@pytest.fixture(params=["rare", "common", "frequent"])
def each_plan(request, monkeypatch):
    """Two matches are enough for each of the ways in which a search asks the database."""
    if request.param != "rare":
        monkeypatch.setattr(word_index, "MOST_LISTED", 1)
    if request.param == "frequent":
        monkeypatch.setattr(text_search, "_FREQUENT", 0)


def test_a_label_finds_the_tasks_that_the_role_sees_and_counts_their_stages(idle, word, each_plan):
    ours, theirs = [idle.start(), idle.start(), idle.start()], Unattended().start()
    for task, stage in zip([*ours, theirs], ["new", "new", "", "late"], strict=True):
        actions.describe(COMMAND_LINE, task.id, {"labels": [word], "stage": stage})
    actions.describe(COMMAND_LINE, idle.start().id, {"labels": ["other"], "stage": "new"})

    def check():
        assert found(word, actor("viewer", agents=[idle.agent])) == {task.id for task in ours}
        assert found(word) == {task.id for task in [*ours, theirs]}
        expected = [task_search.StageCount("new", 2, 0), task_search.StageCount("late", 1, 0)]
        assert task_search.unfinished_stages(text_search.find(COMMAND_LINE, word).rows) == expected
        every = text_search.find(COMMAND_LINE, word, counting=True)
        assert task_search.stages(every.rows) == expected

    always(check)


def test_words_find_only_what_the_role_may_read(idle, word, each_plan):
    other, service = Unattended(), actor("service", agents=[idle.agent])
    own = Run.unserved(idle.agent, codec.encode({"n": word}), service.id)
    mine, theirs = idle.start(n=word), other.start(n=word)
    mixed = actor("viewer")
    mixed.grants["approver"] = frozenset([other.agent])

    def check():
        assert found(word) == {own.id, mine.id, theirs.id}
        assert found(word, actor("viewer")) == set()
        assert found(word, actor("operator", agents=[idle.agent])) == {own.id, mine.id}
        assert (found(word, service), found(word, mixed)) == ({own.id}, {theirs.id})

    always(check)


def test_an_erased_word_goes_at_once_and_a_rebuild_does_not_bring_it_back(idle, word):
    task = idle.failed(title=word)
    catch_up()
    assert has_hash(word)
    erase(task=task.id)
    assert not found(word) and not SearchEntry.objects.filter(task=task.id).exists()
    word_index.rebuild(COMMAND_LINE)
    catch_up()
    assert not SearchEntry.objects.filter(task=task.id).exists()


def test_an_erased_part_is_not_indexed_while_it_waits_to_be_deleted(idle, word):
    task = idle.succeeded({"id": f"re{word}"}, word)
    catch_up()
    actions.kill(COMMAND_LINE, task.id)
    result = task.intent.result
    with database.brief_transaction():
        marking.mark(COMMAND_LINE.id, task.id, uuid4(), "inherited", [result])

    def check():
        assert Part.objects.filter(chain=task.id, prefix=result[:32]).exists()
        assert (found(word), found(f"re{word}")) == ({task.id}, set())
        assert not has_hash(f"re{word}")

    always(check)


def test_an_erasure_waits_for_a_batch_that_has_read_the_payloads(idle, word, monkeypatch):
    task = idle.failed(title=word)
    sealer.seal(COMMAND_LINE.id)
    make, erasures = entries.Changes.entries, []

    def erase_in_between(self):
        made = make(self)
        erasures.append(pool.submit(erase_and_close, task))
        waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        until(lambda: database.query(waiting), "the erasure to wait")
        return made

    monkeypatch.setattr(entries.Changes, "entries", erase_in_between)
    with ThreadPoolExecutor(1) as pool:
        word_index.advance()
        erasures[0].result()
    assert not has_hash(word)


def erase_and_close(task):
    try:
        erase(task=task.id)
    finally:
        database.reconnect()


def test_a_damaged_task_does_not_stop_the_index(idle, word):
    broken, whole = idle.start(n=word), idle.start(n=word)
    tamper("UPDATE ledger_part SET ciphertext = 'x' WHERE chain = %s", broken.id)
    catch_up()
    assert found(word) == {whole.id}


@pytest.mark.parametrize("limit", ["UNINDEXED_EVENTS", "UNINDEXED_BLOCKS", "UNINDEXED_BYTES"])
def test_a_search_says_when_the_index_is_behind(idle, word, monkeypatch, limit):
    client, api = signed_in("operator"), Api.holding("operator")
    catch_up()
    monkeypatch.setattr(word_index, limit, 50 if limit == "UNINDEXED_BYTES" else 1)
    older, newest = idle.start(n=f"old{word}"), idle.start(n=f"new{word}")
    reply = api.get("/tasks", q=f"new{word}")
    assert ([t["id"] for t in reply["results"]], reply["index_behind"]) == ([str(newest.id)], True)
    said = words(client.get("/tasks/", {"q": f"old{word}"}))
    assert "Not every task can be searched yet" in said and "Nothing matches" not in said
    assert "more may match" in words(client.get("/tasks/", {"q": f"new{word}"}))
    catch_up()
    assert found(f"old{word}") == {older.id}
    assert "Nothing matches" in words(client.get("/tasks/", {"q": word}))
    assert api.get("/tasks", q=word)["index_behind"] is False


def test_the_watchdog_is_told_of_a_backlog(idle):
    assert WORDS not in duties.look()[1]
    idle.start()
    sealer.seal(COMMAND_LINE.id)
    until(lambda: WORDS in duties.look()[1], "the pause between batches to end")


def test_an_expired_task_loses_its_words(idle, word):
    task = idle.failed(title=word)
    actions.describe(COMMAND_LINE, task.id, {"subjects": [subject := unique("person")]})
    catch_up()
    assert found(word) == found(subject) == {task.id}
    expire(idle.agent)
    catch_up()
    assert not (found(word) or found(subject) or SearchEntry.objects.filter(task=task.id).exists())
