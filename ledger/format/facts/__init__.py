"""Every event type, with the facts that it records and its traits.

Facts are permanent, so they hold no payload and no free text: only ids, names from code, numbers,
times and fixed words. Everything else is a *part*. A part is stored encrypted and can be erased,
and the facts hold only its commitment (a salted hash).

An event type is a class with the keyword `type`. Its keywords `category` and `traits` tell the rest
of the product how to treat it (see `base.Trait`). A subclass adds to the traits of its base. To add
an event, write its class here, its rule in `ledger.format.fold`, and its sentence for the pages.
The class's docstring is copied to docs/reference/events.md, where auditors read it.
"""

# ruff: noqa: F403

from ledger.format.facts.approvals import *
from ledger.format.facts.attention import *
from ledger.format.facts.audit import *
from ledger.format.facts.base import *
from ledger.format.facts.calls import *
from ledger.format.facts.controls import *
from ledger.format.facts.gateway import *
from ledger.format.facts.intents import *
from ledger.format.facts.messaging import *
from ledger.format.facts.notifications import *
from ledger.format.facts.passkeys import *
from ledger.format.facts.schedules import *
from ledger.format.facts.sealing import *
from ledger.format.facts.statements import *
from ledger.format.facts.system import *
from ledger.format.facts.tasks import *
