import subprocess
import sys
import zipfile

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
    assert {"ledger/migrations/0001_initial.py", "counterfoil/py.typed"} <= carried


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
