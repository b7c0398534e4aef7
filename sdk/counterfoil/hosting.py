"""What a server needs of the SDK, besides `codec`, `protocol` and `supervision`, to run agents.

This is the whole of that interface: an import contract keeps the server out of the private modules.
Import from it by name, as in `from counterfoil.hosting import Agent`. It is not for agents'
authors, and may change in any release.
"""

from counterfoil._definitions.agent import Agent
from counterfoil._definitions.base import Definition, checked_name, version_of
from counterfoil._definitions.business_key import BusinessKey
from counterfoil._definitions.decorators import agents, tools
from counterfoil._definitions.tool import NO_COMPENSATION, Tool
from counterfoil._definitions.validated import VALIDATED_GET
from counterfoil._errors import CHILD_ADDRESS_PREFIX
from counterfoil._options import MAX_SECONDS, NAME_PATTERN, Money, backoff, budget_limits, to_nanos
from counterfoil._results.redaction import SecretMatcher
from counterfoil._runtime.loop import hide_running_loop
from counterfoil._signatures.arguments import NamedCall
from counterfoil._source.origins import PLACE_MARK_PREFIX, origin_mark
from counterfoil._tracing.ids import TraceParent, derived_span_id, derived_trace_id
from counterfoil._tracing.nesting import note_task_span
from counterfoil._tracing.settings import trace_resource, trace_sampler, tracing_is_on
from counterfoil.testing._crashes import CrashPlan
from counterfoil.testing._embedded import EmbeddedServer, StoredRequest
from counterfoil.testing._project import agents_of_project

__all__ = [
    "CHILD_ADDRESS_PREFIX",
    "MAX_SECONDS",
    "NAME_PATTERN",
    "NO_COMPENSATION",
    "PLACE_MARK_PREFIX",
    "VALIDATED_GET",
    "Agent",
    "BusinessKey",
    "CrashPlan",
    "Definition",
    "EmbeddedServer",
    "Money",
    "NamedCall",
    "SecretMatcher",
    "StoredRequest",
    "Tool",
    "TraceParent",
    "agents",
    "agents_of_project",
    "backoff",
    "budget_limits",
    "checked_name",
    "derived_span_id",
    "derived_trace_id",
    "hide_running_loop",
    "note_task_span",
    "origin_mark",
    "to_nanos",
    "tools",
    "trace_resource",
    "trace_sampler",
    "tracing_is_on",
    "version_of",
]
