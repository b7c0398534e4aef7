import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from tests.support.environment import read_variables
from tests.support.processes import PROJECT

PARTS = ("migrate", "web", "worker", "watchdog")


def allowed(project, name):
    listed = tomllib.loads((PROJECT / project).read_text())["project"]["dependencies"]
    return next(each.specifier for each in map(Requirement, listed) if each.name == name)


def given_to(part):
    return yaml.safe_load((PROJECT / "compose.yaml").read_text())["services"][part]["environment"]


@pytest.mark.parametrize("project", ["pyproject.toml", "sdk/pyproject.toml"])
def test_httpx_is_kept_below_its_rewrite(project):
    versions = allowed(project, "httpx")
    assert list(versions.filter(["0.28.1", "1.0.dev3", "1.0"], prereleases=True)) == ["0.28.1"]


def test_allauth_may_take_minor_releases_since_none_of_its_internals_is_imported():
    locked = (PROJECT / "requirements/runtime.txt").read_text()
    major, minor, patch = re.search(r"django-allauth==(\d+)\.(\d+)\.(\d+)", locked).groups()
    versions = allowed("pyproject.toml", "django-allauth")
    assert f"{major}.{minor}.{patch}" in versions
    assert f"{major}.{int(minor) + 1}" in versions and f"{int(major) + 1}.0" not in versions
    for path in [*PROJECT.glob("console/**/*.py"), *PROJECT.glob("ledger/**/*.py")]:
        assert not re.search(r"allauth\S*\.internal", path.read_text()), path


@pytest.mark.parametrize("part", PARTS)
def test_compose_passes_on_every_documented_setting(part):
    manual = (PROJECT / "docs/reference/settings.md").read_text()
    documented = set(re.findall(r"COUNTERFOIL_[A-Z_]+", manual)) - {"COUNTERFOIL_HOME"}
    passed = {name for name, value in given_to(part).items() if value.startswith(f"${{{name}:-")}
    assert passed == documented


def test_a_setting_that_compose_leaves_empty_takes_its_default():
    empty = {name: "" for name, value in given_to("web").items() if value.endswith(":-}")}
    assert read_variables(empty) == read_variables({})
