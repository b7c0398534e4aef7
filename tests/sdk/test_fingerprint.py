"""The fingerprint follows the source of an agent's own modules, and nothing else."""

import subprocess
import sys

import pytest

FILES = {
    "shop/__init__.py": "",
    "shop/agents.py": (
        "import json, httpx\n"
        "import counterfoil as cf\n"
        "from .prices import (  # A comment.\n    RATE,\n)\n"
        "@cf.agent\n"
        "def job():\n"
        "    from shop.texts import greeting as hello\n"
    ),
    "shop/prices.py": "import os, limits\nRATE = 1\n",
    "shop/texts/greeting.py": "TEXT = 'Hello'\n",
    "shop/unused.py": "",
    "limits.py": "MOST = 1\n",
}


def fingerprint(folder, edited=None, then="pass"):
    for name, source in FILES.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source + "EDITED = True\n" * (name == edited))
    program = f"from shop.agents import job; {then}; print(job.fingerprint)"
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True).strip()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    found = fingerprint(tmp_path_factory.mktemp("original"))
    assert found != "None"
    return found


@pytest.mark.parametrize("edited", ["shop/agents.py", "limits.py", "shop/texts/greeting.py"])
def test_it_changes_with_any_module_that_the_agent_imports(original, tmp_path, edited):
    assert fingerprint(tmp_path, edited) not in (original, "None")


def test_it_is_the_same_in_another_folder_whatever_else_is_loaded(original, tmp_path):
    assert fingerprint(tmp_path, "shop/unused.py", then="import shop.unused") == original


def test_it_is_unknown_once_a_file_is_newer_than_the_running_code(tmp_path):
    edit = "import os, time; os.utime('limits.py', (0, time.time() + 1))"
    assert fingerprint(tmp_path, then=edit) == "None"
