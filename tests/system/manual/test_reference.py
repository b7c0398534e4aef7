"""The manual's links lead somewhere, and its reference names what the code has."""

import json
import re

import pytest

import counterfoil
from ledger.format.facts import TYPES
from tests.release import surface
from tests.support.processes import PROJECT
from tests.system.manual import generated
from tests.system.manual.pages import PAGES, blocks, prose, text
from workers.remote import operations, publishing


def quoted(page):
    return re.findall(r"`([^`]+)`", prose(f"docs/reference/{page}.md"))


def links(page):
    for link in re.findall(r"\]\(([^)]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"\]\([^)]*\)", "", prose(page)), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_within_two_links_of_the_readme():
    near = {target for target, _ in links(PAGES[0]) if target.suffix == ".md"}
    assert set(PAGES[1:]) <= near | {target for page in near for target, _ in links(page)}


def test_it_has_every_name_of_the_sdk():
    named = set(re.findall(r"\bcf\.(\w+)", text("docs/reference/sdk.md")))
    assert named == set(counterfoil.__all__)


def test_it_has_every_command_with_its_flags():
    rows = [row for row in text("docs/reference/commands.md").splitlines() if row.startswith("| `")]
    commands = surface.current("commands")
    for command, words in commands.items():
        if not any(other.startswith(f"{command} ") for other in commands):
            name = command.removeprefix("counterfoil ")
            said = " ".join(row for row in rows if re.search(f"`{name}[ `]", row.split("|")[1]))
            flags = {word for word in words if re.fullmatch(r"--[\w-]+", word)} - {"--help"}
            assert said and flags <= set(re.findall(r"--[\w-]+", said)), command


def test_it_has_every_setting_and_no_other():
    named = {
        word for word in quoted("settings") if re.fullmatch(r"COUNTERFOIL_\w+|DATABASE_URL", word)
    }
    assert named == set(surface.current("settings"))


@pytest.mark.parametrize("page", generated.PAGES)
def test_the_generated_tables_are_current(page):
    assert text(page) == generated.current(page), f"Run {generated.COMMAND}"


def test_it_has_every_event_once():
    named = re.findall(r"^\|`(\w+\.\w+)`\|", text("docs/reference/events.md"), re.M)
    assert sorted(named) == sorted(TYPES)


def test_the_protocol_has_every_operation_with_its_arguments_and_options():
    section = text("docs/protocol.md").partition("\n## Operations\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `([\w.]+)`( \+)? \|(.*?)\|(.*?)\|", section, re.M)
    documented = {
        name: [re.findall(r"`(\w+)`", cell) for cell in cells] for name, _, *cells in rows
    }
    assert documented == {
        name: [list(schema.get("properties", ())) for schema in schemas]
        for name, schemas in operations.SCHEMAS.items()
    }
    assert {name for name, plus, *_ in rows if plus} == set(operations.SIDE_OPERATIONS)


def test_the_server_accepts_the_protocols_sample_definitions():
    samples = [json.loads(sample) for sample in blocks("docs/protocol.md", "json")]
    documents = [json.dumps(sample) for sample in samples if "secret" in sample]
    assert [publishing._DOCUMENT.validate_json(one).kind for one in documents] == ["agent", "tool"]


def test_it_has_every_error_code_under_its_status():
    rows = re.findall(r"^\| ([\d, ]+) \| (.*?) \|", text("docs/reference/errors.md"), re.M)
    named = {code: set(at.split(", ")) for at, codes in rows for code in re.findall(r"\w+", codes)}
    raised = surface.current("codes")
    assert [code for code, at in raised.items() if not at <= named.get(code, set())] == []
    packages = (PROJECT / name for name in ("approvals", "console", "ledger", "workers"))
    source = "".join(path.read_text() for folder in packages for path in folder.rglob("*.py"))
    composed = {"invalid_header", "unknown_tool", "unknown_kind", "unknown_format"}
    assert {code for code in named if f'"{code}"' not in source} <= composed
