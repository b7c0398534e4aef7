"""No page or message sends a reader to a shell, or puts a plural after a number that may be 1."""

import ast
import re

import pytest
from django.urls import get_resolver

from console.http.pages.tags import counted
from console.timeline import sentences
from ledger.format import facts as f
from tests.release import surface
from tests.support.processes import PROJECT

PACKAGES = ("console", "workers", "approvals", "ledger")
# What these say is read in a terminal.
FOR_A_SHELL = re.compile(
    r"console/(cli|install|demo|hosting|testing)/|console/startup|ledger/format/"
    r"|ledger/store/keyfile|ledger/access/legacy_credentials"
)
# Scripts may read what commands print. The rest describe damage to the log, in sizes far above 1.
NOT_COUNTED = re.compile(r"console/cli/|ledger/(format/(tlog/|bundle/(?!report))|sealing/|verify/)")

_NOT_NOUNS = "is|was|has|does|its|as|ms|this|status|needs"
_ADJECTIVES = "more|other|earlier|sealed|idle|unfinished"
PLURAL = rf" (?:(?:{_ADJECTIVES}) )?(?!(?:{_NOT_NOUNS})\b)(?:[a-z]+s|people|children)\b(?!\{{|\()"
COUNT = re.compile(r"\|grouped|\|length|:,$|^len\(|\b(count|days|total|size|more|\w*tokens|kept)$")


def commands():
    names = {command.split()[1] for command in surface.current("commands") if " " in command}
    return re.compile(rf"\bcounterfoil ({'|'.join(names)})\b|--app\b")


def templates():
    for path in (PROJECT / "templates").rglob("*.html"):
        yield path.relative_to(PROJECT), " ".join(path.read_text().split())


def messages(skipped):
    """Each text in the source, except docstrings and log lines, with any condition on it."""
    for path in (path for top in PACKAGES for path in (PROJECT / top).rglob("*.py")):
        name = str(path.relative_to(PROJECT))
        if not skipped.match(name):
            yield from ((name, *found) for found in _texts(ast.parse(path.read_text())))


def _texts(node, condition=""):
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.Call) and re.match(r"log\.|StartupError", ast.unparse(node.func)):
        return
    if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str):
        yield ast.unparse(node), condition
        return
    condition = ast.unparse(node.test) if isinstance(node, ast.IfExp) else condition
    for child in ast.iter_child_nodes(node):
        yield from _texts(child, condition)


def wrong_plurals(text):
    counts = re.finditer(rf"\{{\{{? ?([^{{}}%]+?) ?\}}?\}}(?:</\w+>)?{PLURAL}", text)
    # A name in capitals is a constant, such as a limit.
    return [m[0] for m in counts if COUNT.search(m[1]) and not re.search("[A-Z]{4}", m[1])]


def test_pages_show_a_command_only_to_admins():
    named, shown = commands(), re.compile(r'\{% include "shared/command.html" .*?%\}')
    assert [path for path, text in templates() if named.search(shown.sub("", text))] == []


def test_a_message_names_a_command_only_as_something_for_an_admin():
    named = commands()
    found = [(name, text) for name, text, _ in messages(FOR_A_SHELL) if named.search(text)]
    assert found and [each for each in found if "an admin can run" not in each[1].lower()] == []


def test_every_count_gets_the_right_form_of_its_noun():
    found = [(path, wrong_plurals(text)) for path, text in templates()]
    for name, text, condition in messages(NOT_COUNTED):
        if not re.search(r"== 1\b|^few$", condition):
            found.append((name, wrong_plurals(text)))
    assert [each for each in found if each[1]] == []


@pytest.mark.parametrize(
    "text", ["{{ n|grouped }} payloads", "{{ a|length }}</b> more calls", "{len(a)} people"]
)
def test_the_check_of_plurals_can_fail(text):
    assert wrong_plurals(text)


def test_a_count_of_one_is_singular():
    assert [counted(n, "child,children") for n in (1, 2000)] == ["1 child", "2,000 children"]
    get_resolver().url_patterns  # noqa: B018 - Loading the routes registers the sentences.
    restored = f.LogRestored(key="", endorsements=(), checkpoint=None, kept=1)
    assert sentences.write(restored, "Ops", "") == "Ops accepted a backup of 1 sealed event."
