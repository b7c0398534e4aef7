import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from tests.support.processes import PROJECT


def files_in(folder, pattern="*"):
    found = (PROJECT / folder).rglob(pattern)
    return {str(path.relative_to(PROJECT)) for path in found if path.is_file()}


def test_the_wheel_carries_everything_that_the_server_reads(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        carried = set(archive.namelist())
    for folder, suffix in [("templates", "html"), ("static", "css")]:
        assert files_in(folder, f"*.{suffix}")
        assert {f"console/{name}" for name in files_in(folder)} <= carried
    for package in ("ledger", "approvals", "workers", "console"):
        assert files_in(package, "*.py") <= carried
    assert {
        "ledger/migrations/0001_initial.py",
        "counterfoil_server_sdk/counterfoil/py.typed",
    } <= carried


def test_the_sdk_has_a_wheel_of_its_own_that_needs_no_server(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PROJECT / "sdk", check=True)
    [wheel] = tmp_path.glob("counterfoil_sdk-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "counterfoil/py.typed" in archive.namelist()
    # With -S there is nothing but the standard library, so importing is quick and needs no more.
    code = f"import sys; sys.path.insert(0, {str(wheel)!r}); from counterfoil import agent, tool"
    subprocess.run([sys.executable, "-I", "-S", "-c", code], check=True)
    # The client needs the SDK's own dependencies, and none of the server's.
    server = ["django", "celery", "psycopg", "msgspec", "console", "workers", "approvals", "ledger"]
    code += f"; sys.modules.update(dict.fromkeys({server})); from counterfoil import *; Client"
    subprocess.run([sys.executable, "-I", "-c", code], check=True)


class Environment:
    """A new virtual environment, which sees our dependencies but not this checkout."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        [site] = folder.glob("lib/*/site-packages")
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def pip(self, *arguments):
        self.run(self.python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)

    def install(self, *what):
        options = "--no-index", "--no-deps", "--no-compile", "--no-build-isolation"
        self.pip("install", "--ignore-installed", *options, *what)

    def run(self, *command):
        return subprocess.check_output(command, cwd=self.folder, text=True)

    def sdk(self, first="sys"):
        """Where the SDK is found by a program that has already imported `first`."""
        code = f"import {first}, counterfoil.serve._command as c; print(c.__file__)"
        return self.run(self.python, "-c", code)


@pytest.mark.slow
def test_the_server_and_the_sdk_can_be_installed_together_and_either_removed(tmp_path):
    for project in (PROJECT, PROJECT / "sdk"):
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
        subprocess.run(build, cwd=project, check=True)
    [server], [sdk] = tmp_path.glob("counterfoil-*.whl"), tmp_path.glob("counterfoil_sdk-*.whl")
    place = Environment(tmp_path / "venv")
    own, servers = "/site-packages/counterfoil/", "/counterfoil_server_sdk/counterfoil/"

    place.install(server, sdk)
    assert own in place.sdk() and servers in place.sdk("console")
    place.pip("uninstall", "--yes", "counterfoil-sdk")
    assert servers in place.sdk()
    assert "watchdog" in place.run(place.folder / "bin/counterfoil", "--help")
    place.install(sdk)
    place.pip("uninstall", "--yes", "counterfoil")
    assert own in place.sdk() and not (place.folder / "bin/counterfoil").exists()


@pytest.mark.slow
def test_the_editable_install_of_make_demo_uses_the_checkout(tmp_path):
    place = Environment(tmp_path / "venv")
    place.install("--editable", PROJECT)
    assert place.sdk("console").startswith(f"{PROJECT}/sdk/counterfoil/")
