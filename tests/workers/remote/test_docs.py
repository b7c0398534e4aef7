import os
import re
import subprocess
import sys

from ledger.models import Task
from tests.support.tasks import Run
from tests.support.waiting import unique
from tests.system.manual.pages import blocks

REFUND = unique("refund")  # Other tests own the plain name.


def run(remote, page, language, *command):
    given = {"COUNTERFOIL_URL": remote.url, "COUNTERFOIL_TOKEN": remote.token, "no_proxy": "*"}
    code = "".join(blocks(f"docs/{page}", language))
    code = re.sub(r"\brefund\b", REFUND, code)
    return code, subprocess.check_output([*command, code], env=os.environ | given, text=True)


def test_the_walk_with_curl_prints_what_it_says(remote):
    code, output = run(remote, "protocol.md", "sh", "bash", "-euo", "pipefail", "-c")
    assert output.splitlines() == re.findall("    # (.*)", code)
    assert Run(Task.objects.get(agent="shell").id).result() == "re_1"


def test_the_first_remote_task_refunds_once(remote):
    outputs = [run(remote, "remote.md", "python", sys.executable, "-c")[1] for _ in range(2)]
    assert outputs == ["Refunded 25.00 of ch_1.\n"] * 2
    assert Run(Task.objects.get(agent="helpdesk").id).types().count("attempt.started") == 1
