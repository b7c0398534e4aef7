"""Every event type, and the facts that it records.

Facts are permanent, so they hold no payload and no free text: only ids, names from code, numbers,
times and fixed words. Everything else is a part, which the facts commit to by name.
"""

# ruff: noqa: F403

from ledger.format.facts.approvals import *
from ledger.format.facts.attention import *
from ledger.format.facts.audit import *
from ledger.format.facts.base import *
from ledger.format.facts.calls import *
from ledger.format.facts.controls import *
from ledger.format.facts.intents import *
from ledger.format.facts.messaging import *
from ledger.format.facts.names import *
from ledger.format.facts.notifications import *
from ledger.format.facts.schedules import *
from ledger.format.facts.sealing import *
from ledger.format.facts.system import *
from ledger.format.facts.tasks import *
