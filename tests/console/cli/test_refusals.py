"""Whatever stops a command from starting gets one message, and no traceback."""

import subprocess
import sys

import pytest

from console.hosting import user_code
from ledger.errors import StartupError
from tests.console.cli.support import AGENTS, assert_one_message
from tests.support.environment import read_variables
from tests.support.processes import PROJECT
from tests.support.waiting import free_port, unique

pytestmark = pytest.mark.slow


def test_up_stops_with_its_workers_reason(commands, tmp_path):
    (tmp_path / "agents.py").write_text("import counterfoil\ndef (")
    result = commands.run("up", "--app", "agents", "--port", free_port(), cwd=tmp_path)
    assert_one_message(result, "agents.py, line 2: SyntaxError")


@pytest.mark.parametrize(
    ("app", "source", "reason"),
    [
        ("{}", "x = 1", "defines no agent"),
        ("./{}.py", "\nimport not_installed", r"line 2: ModuleNotFoundError.*'not_installed'"),
        ("{}", "raise SystemExit('No key.')", "line 1: SystemExit: No key."),
        ("{}_missing", "", "It is not in .*, nor installed"),
        ("{}:greet", AGENTS, "is not a module's name"),
        ("{}", "from ledger import books", "uses a module named ledger too"),
        ("ledger", AGENTS, "uses a module named ledger too"),
        ("email", AGENTS, "uses a module named email too"),
    ],
)
def test_a_module_that_cannot_be_used_is_explained(tmp_path, monkeypatch, app, source, reason):
    name = unique("agents")
    for module in (name, "ledger", "email"):
        (tmp_path / f"{module}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("counterfoil.supervision.apps.agents", {})
    with pytest.raises(StartupError, match=reason):
        user_code.load([app.format(name)])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COUNTERFOIL_LEASE_SECONDS", "30s"),
        ("COUNTERFOIL_LEASE_SECONDS", "nan"),
        ("COUNTERFOIL_HEARTBEAT_SECONDS", "20"),
        ("COUNTERFOIL_RATE_LIMIT", "1.000"),
        ("COUNTERFOIL_VERIFY_HOURS", "1.000"),
        ("COUNTERFOIL_TRUSTED_PROXIES", "-1"),
        ("COUNTERFOIL_TRUSTED_PROXIES", "10"),
        ("COUNTERFOIL_HOME", "~no-such-user/home"),
        ("COUNTERFOIL_URL", "example.com"),
        ("COUNTERFOIL_BROKER_URL", "kafka://user:secret@host"),
        ("DATABASE_URL", "mysql://user:secret@host/name"),
        ("DATABASE_URL", "postgresql://user:a@secret@host/name"),
        ("DATABASE_URL", "postgresql://user:secret/a@host/name"),
        ("DATABASE_URL", "postgresql://user:100%secret@host/name"),
    ],
)
def test_a_bad_variable_is_named_and_its_password_is_not(name, value):
    with pytest.raises(StartupError, match=name) as refusal:
        read_variables({name: value})
    assert "secret" not in str(refusal.value)


def test_a_bad_variable_stops_a_command(site):
    assert_one_message(site.run("demo", COUNTERFOIL_LEASE_SECONDS="soon"), "'soon'")


def test_an_unreachable_database_stops_the_launcher(site):
    url = f"postgresql://user:secret@/name?host={site.folder}"
    result = site.run("demo", "--port", site.port, DATABASE_URL=url)
    assert_one_message(result, "DATABASE_URL cannot be reached")
    assert "secret" not in result.stderr


def test_manage_py_offers_the_same_commands(site):
    manage = [sys.executable, PROJECT / "manage.py"]
    options = {"env": site.env, "capture_output": True, "text": True}
    assert subprocess.run([*manage, "--help"], **options).stdout == site.run("--help").stdout
    assert_one_message(subprocess.run([*manage, "verify"], **options), "There is no ledger")
    assert not site.home.exists()
