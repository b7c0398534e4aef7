"""Writes an agent or a tool as the message that publishes it."""

import json

from counterfoil.protocol import runners as r
from counterfoil.supervision.code import DefinitionSummary


def as_message(summary: DefinitionSummary) -> r.RunnerDefinition:
    return r.RunnerDefinition.build(
        document=json.dumps(summary.document()),
        module=str(summary.__module__),
        origin=list(summary.origin),
    )
