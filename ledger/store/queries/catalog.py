"""Reads what has been published. These run for every new task or call, so they avoid the ORM."""

from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models import Definition
from ledger.store.database import query

_LATEST_ASSIGNMENT = f"""SELECT tag FROM ledger_event WHERE chain = '{SYSTEM}'
                            AND type = '{f.NameAssigned.TYPE}' ORDER BY seq DESC LIMIT 1"""


def agent_definition(name: str) -> Definition | None:
    sql = """SELECT version, text FROM ledger_agent agent
               JOIN ledger_definition ON version = definition_id WHERE agent.name = %(agent)s"""
    for version, text in query(sql, {"agent": name}):
        return Definition(version=version, kind="agent", name=name, text=text)
    return None


def latest_assignment_tag() -> bytes:
    """The tag of the latest `name.assigned` event, which changes whenever an owner does."""
    return next((bytes(tag) for (tag,) in query(_LATEST_ASSIGNMENT, {})), b"")
