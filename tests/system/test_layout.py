"""Rules of the layout that the import contracts cannot express."""

import ast
import re

import pytest
from django.apps import apps

from tests.support.processes import PROJECT


def sources(*folders):
    files = [path for folder in folders for path in (PROJECT / folder).rglob("*.py")]
    assert len(files) > 100
    return {str(path.relative_to(PROJECT)): ast.parse(path.read_text()) for path in files}


def test_sql_on_the_ledgers_tables_is_only_in_the_store():
    tables = "|".join(model._meta.db_table for model in apps.get_app_config("ledger").get_models())
    statement = re.compile(rf"\b(FROM|JOIN|INTO|UPDATE|TABLE) +({tables}|ledger_compactevent)\b")
    with_sql = {
        name
        for name, tree in sources("console", "workers", "approvals", "ledger").items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and statement.search(str(node.value))
    }
    assert "ledger/store/reading.py" in with_sql
    assert [name for name in with_sql if not re.match(r"ledger/store/|.*/migrations/", name)] == []


def test_no_test_imports_another():
    for name, tree in sources("tests").items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                line = ast.unparse(node)
                assert not re.search(r"\btests\b.*\b(test_|conftest)", line), f"{name}: {line}"


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_files_that_a_newcomer_is_sent_to_exist(page):
    known = [str(path) for top in PROJECT.glob("[a-z]*") for path in top.rglob("*")]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (PROJECT / "docs" / page).read_text())
    assert len(named) > 10
    known += map(str, PROJECT.iterdir())
    assert [n for n in named if not any(k.endswith(f"/{n.rstrip('/')}") for k in known)] == []
