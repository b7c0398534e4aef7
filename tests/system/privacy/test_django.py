"""Hosted code never gets Counterfoil's Django while taking it for its own."""

import pytest

from tests.support.tasks import Run
from tests.support.waiting import unique

pytestmark = pytest.mark.slow

APP = """
import counterfoil as cf
{top}

@cf.step(retry=1)
def run(code: str):
    exec(code, globals())
    return globals().get("found")

@cf.agent(name={name!r})
def agent(code: str):
    try:
        return run(code)
    except cf.StepFailed as error:
        return str(error)
"""
LIBRARY = """
from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import connection, models, transaction

is_configured = settings.configured
def people():
    return get_user_model().objects.count()
def sql():
    connection.cursor().execute("SELECT 1")
def begin():
    with transaction.atomic():
        pass
def define():
    class Order(models.Model):
        class Meta:
            app_label = "shop"
"""
PROBE = """
import django
from django.utils.text import slugify
try:
    from django.db.models import QuerySet
except ImportError:
    QuerySet = None
import library
"""


@pytest.mark.parametrize(
    ("top", "env"),
    [
        ("from django.contrib.auth import get_user_model", {}),
        ("from django import db", {}),
        ("import django; django.setup()", {}),
        ("import os; os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')", {}),
        ("", {"DJANGO_SETTINGS_MODULE": "shop.settings"}),
    ],
)
def test_a_worker_does_not_start_and_names_the_way_that_works(commands, tmp_path, top, env):
    (tmp_path / "app.py").write_text(APP.format(top=top, name=unique("agent")))
    ended = commands.run("worker", "--app", "app", "--concurrency", 1, cwd=tmp_path, **env)
    assert ended.returncode == 2
    assert "Django" in ended.stderr and "python -m counterfoil.serve" in ended.stderr


def test_another_command_says_that_it_ignores_the_settings(commands):
    ended = commands.run("schedule", "list", DJANGO_SETTINGS_MODULE="shop.settings")
    assert ended.returncode == 0
    assert "DJANGO_SETTINGS_MODULE is ignored" in ended.stderr


def test_a_later_use_is_refused_at_the_call_and_a_harmless_one_is_not(commands, tmp_path, watchdog):
    (installed := tmp_path / "site-packages").mkdir()
    (installed / "library.py").write_text(LIBRARY)
    (tmp_path / "app.py").write_text(APP.format(top=PROBE, name=(name := unique("agent"))))
    commands.worker("app", 1, cwd=tmp_path, PYTHONPATH=str(installed))

    def result(code):
        return Run.start(name, {"code": code}).result()

    for code in (
        "from django.contrib.auth import get_user_model",
        "import importlib; importlib.import_module('django.conf')",
        *(f"library.{use}()" for use in ("people", "sql", "begin", "define")),
    ):
        assert "Hosted code cannot use Django" in result(code)
    assert result("found = slugify('A b')") == "a-b"
    assert result("import os; found = os.environ.get('DJANGO_SETTINGS_MODULE')") is None
