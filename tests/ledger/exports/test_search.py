"""Searching the ledger, against the same question put to every event in turn."""

import itertools

import psycopg

from ledger.models import Event
from ledger.viewing import search
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import actor, tamper


def everything(by, filters):
    hits, cursor = search.find(by, search.EventFilters(**filters), 7)
    more = everything(by, filters | {"cursor": cursor}) if cursor else []
    return [(hit.chain, hit.seq) for hit in hits] + more


def test_each_combination_of_filters_finds_just_its_events_across_pages(story, own):
    auditor, limited = actor("auditor"), actor("auditor", agents=[story.shop.agent])
    moment = story.before_vote
    choices = [
        ("actor", "command", lambda e: e.actor == "command"),
        ("type", " Task ", lambda e: e.type.startswith("task.")),
        ("agent", story.shop.agent, lambda e: e.agent == story.shop.agent),
        ("since", moment.isoformat(), lambda e: e.at >= moment),
        ("until", moment.isoformat(), lambda e: e.at < moment),
    ]
    events = list(Event.objects.order_by("-at", "-chain", "-seq"))
    for size in range(5):
        for chosen in itertools.combinations(choices, size):
            filters = {name: text for name, text, _ in chosen}
            if not filters.keys() >= {"since", "until"}:
                wanted = [e for e in events if all(matches(e) for *_, matches in chosen)]
                assert everything(auditor, filters) == [(e.chain, e.seq) for e in wanted] != []
                assert everything(limited, filters) == [(e.chain, e.seq) for e in wanted if e.agent]


def test_a_filter_that_cannot_be_read_is_an_error_that_keeps_what_was_typed(story, own):
    browser, api = signed_in("auditor"), Api.holding("auditor")
    for name, text in [
        ("actor", "nobody"),
        ("actor", "nul\0"),
        ("type", "vote.lost"),
        ("agent", "shpo"),
        ("since", "03/04/2026"),
        ("until", "2026-03-04 17:00"),
        ("cursor", "7"),
        ("colour", "red"),
    ]:
        page = browser.get("/audit/search/", {name: text})
        assert (page.status_code, 'id="hits"' in page.text) == (400, False)
        assert name in ("agent", "cursor", "colour") or f'value="{text}"' in page.text
        assert api.send("GET", "/log/search", **{name: text}).status_code == 400


def test_an_auditor_of_one_agent_learns_of_no_other_account(story, own):
    api, stranger = Api.holding("auditor", agents=[story.shop.agent]), signed_in("admin").account
    said = [api.send("GET", "/log/search", actor=name).text for name in (stranger.username, "zq")]
    assert said[0].replace(stranger.username, "zq") == said[1]
    [vote] = api.all("/log/search", type="vote.cast")
    assert api.all("/log/search", actor=vote["actor_name"].upper(), type="vote") == [vote]


def test_damage_is_shown_in_its_place(story, own):
    tamper("UPDATE ledger_event SET salt = 'x' WHERE type = 'vote.cast'")
    page = signed_in("auditor").get("/audit/search/", {"type": "vote"})
    assert "its facts do not match its header" in words(page)


def test_the_number_of_queries_does_not_grow_with_the_rows(story, own, monkeypatch):
    browser, counts = signed_in("auditor"), []
    execute = psycopg.Cursor.execute

    def counted(cursor, sql, *more, **options):
        counts[-1] += "ledger_now()" not in str(sql)
        return execute(cursor, sql, *more, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", counted)
    for filters in ({}, {"type": "vote"}, {}):
        counts.append(0)
        browser.get("/audit/search/", filters)
    assert counts[1] == counts[2] > 0
