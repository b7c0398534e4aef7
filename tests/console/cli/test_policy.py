"""`counterfoil policy` and `counterfoil stop`, against the ledger of the test's own process."""

import codecs

import pytest

from approvals.policy import controls
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from tests.console.cli.support import assert_one_message

pytestmark = pytest.mark.slow

RULE = '# Café\n[[rule]]\nname = "large"\nwhen = "amount > 765431"\nthen = "deny"\n'


def test_a_file_saved_on_windows_is_tried_applied_and_dumped(
    commands, shop, policy, order, tmp_path
):
    version, file = policy(""), tmp_path / "policy.toml"
    file.write_bytes(codecs.BOM_UTF8 + RULE.replace("\n", "\r\n").encode())
    (earlier := shop.start(order, amount=765_432)).result()
    tried = commands.run("policy", "try", file, "--limit", 1).stdout
    assert tried.startswith(str(earlier.intent.id))
    assert "was:   allow\n  would: deny. Rule large matches" in tried
    applied = commands.run("policy", "apply", file, "--based-on", version)
    assert applied.stdout == f"Policy version {version + 1} is now in force.\n"
    assert commands.run("policy", "dump").stdout == RULE


def test_a_file_that_is_empty_or_misspelt_changes_nothing(commands, policy, tmp_path):
    version, file = policy(RULE), tmp_path / "policy.toml"
    assert_one_message(commands.run("policy", "apply", file), "policy.toml cannot be read")
    for text, why in [
        ("", "It is empty"),
        (RULE.replace("when", "wen"), "Line 4: there is no key 'wen'. Did you mean when?"),
    ]:
        file.write_text(text)
        refused = commands.run("policy", "apply", file)
        assert (refused.returncode, why in refused.stderr) == (1, True)
    assert controls.current().version == version


def test_a_stop_is_engaged_listed_and_lifted(commands, shop, policy, target, order):
    id = commands.run(
        "stop", "engage", "--agent", shop.agent, "--reason", "A\x1b[2J"
    ).stdout.strip()
    task = shop.start(order).reaches("waiting", "stop")
    [line] = commands.run("stop", "list").stdout.splitlines()
    assert (line.startswith(id), shop.agent in line, "\x1b" in line) == (True, True, False)
    assert target.requests[order] == []
    assert commands.run("stop", "lift", id).stdout == "Lifted. Stops still in force: 0.\n"
    assert [task.result()] == target.refunds[order]


def test_a_second_stop_is_recorded_and_named_when_the_first_is_lifted(commands, policy):
    first = emergency.engage(COMMAND_LINE, "One incident.")
    done = commands.run("stop", "engage", "--reason", "Another incident.")
    assert "1 other stop covers" in done.stderr and str(first) in done.stderr
    assert done.stdout.strip() in commands.run("stop", "lift", str(first)).stderr
    assert [str(id) for id in controls.current().stops] == [done.stdout.strip()]
