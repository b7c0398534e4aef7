"""Every event type, and the facts that it records.

Facts are permanent, so they hold no payload and no free text: only ids, names from code, numbers,
times and fixed words. Everything else is a part, which the facts commit to by name.
"""

# ruff: noqa: F403

from ledger.pure.facts.approvals import *
from ledger.pure.facts.attention import *
from ledger.pure.facts.audit import *
from ledger.pure.facts.base import *
from ledger.pure.facts.calls import *
from ledger.pure.facts.controls import *
from ledger.pure.facts.intents import *
from ledger.pure.facts.names import *
from ledger.pure.facts.notifications import *
from ledger.pure.facts.schedules import *
from ledger.pure.facts.sealing import *
from ledger.pure.facts.system import *
from ledger.pure.facts.tasks import *
from ledger.pure.facts.together import *
