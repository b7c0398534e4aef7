"""A rename is not recorded while it would take a tool out of the policy's rules."""

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.store import writer
from tests.support.waiting import unique
from workers.names import managing, owners


def owned_tool():
    tool, agent = unique("refund"), unique("desk")
    writer.record("command", f.NameAssigned(kind="tool", name=tool, how="claimed", agents=(agent,)))
    return tool


def rule(name, tools, then, observe="false"):
    return f'[[rule]]\nname = "{name}"\ntool = {tools}\nthen = "{then}"\nobserve = {observe}\n'


def test_a_rename_waits_until_the_rules_cover_the_new_name(policy):
    old, new = owned_tool(), owned_tool()
    harmless = rule("small", [old], "allow") + rule("trial", [old], "deny", observe="true")
    policy(harmless + rule("large", [old], "ask") + rule("abroad", [f"{old}*"], "deny"))
    with pytest.raises(Conflict, match=f"and not {new}: 'large', 'abroad'. Add {new}"):
        managing.relate(COMMAND_LINE, old, new, "renamed")
    assert owners.current().of_tool(new).same_as == set()

    policy(harmless + rule("large", [old, new], "ask"))
    managing.relate(COMMAND_LINE, old, new, "renamed")
    assert owners.current().of_tool(new).same_as == {old}


def test_a_different_tool_need_not_have_the_same_rules(policy):
    old, new = owned_tool(), owned_tool()
    policy(rule("large", [old], "ask"))
    assert [owner.key_space for owner in owners.current().missing_from(new, [])].count(old) == 1
    managing.relate(COMMAND_LINE, old, new, "separated")
    assert old not in [owner.key_space for owner in owners.current().missing_from(new, [])]
