"""Two agents call a tool that has no owner yet at the same moment."""

from types import SimpleNamespace

from ledger.format import facts as f
from ledger.store import writer
from tests.support.waiting import unique
from workers.names import claims, owners


def test_a_teammate_that_loses_the_race_for_a_name_is_admitted(ledger):
    first, second, tool = unique("first"), unique("second"), unique("tool")
    team = (claims.origin_mark("agent", first),)
    writer.record("command", f.NameAssigned(kind="agent", name=second, how="claimed", marks=team))
    stale = owners.current()

    def call(agent):
        made = SimpleNamespace(name=tool, origin=(f"mark of {agent}",), keyed_tools=())
        return claims.for_call(stale, "command", agent, made)[1]

    assert call(first) is None
    assert call(second) is None
    assert "Two tools are named" in call(unique("stranger"))
