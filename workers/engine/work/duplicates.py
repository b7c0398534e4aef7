"""Finds a call's twin: an effect of the same tool and arguments that its work has had unseen.

Code that has seen a result and makes the call again means to. So an effect is a twin only if no
task that holds its result is in the caller's sight, which `view` decides.

A task also loses sight of single effects, which `IntentState.sight` records, and nobody ever sees
an effect whose result could not be stored.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from counterfoil import codec
from counterfoil.protocol import ToolCall
from ledger.format.state import IntentState, TaskState
from ledger.models import Intent
from ledger.store import reading, tables
from ledger.store.database import query
from workers.engine.work.relatives import ForkCache
from workers.engine.work.visibility import Visibility, suspects
from workers.names import owners

_NEW_CALLS = """
SELECT id, task, seq, requested, arguments
  FROM unnest(%(tasks)s::uuid[], %(after)s::bigint[]) known (task, after)
  JOIN ledger_intent USING (task) WHERE seq > after AND tool = %(tool)s"""
_UNSEEN_CALLS = """
SELECT id, task, seq, requested, arguments FROM ledger_intent
 WHERE task = ANY(%(tasks)s::uuid[]) AND (sight IS NOT NULL OR form = 'described')
   AND tool = %(tool)s"""


@dataclass(frozen=True)
class Search:
    twin: IntentState | None = None
    shared: str | None = None
    """The name of a lock for the work, if another of its tasks could be making the same call."""


class EffectIndex:
    """One task's index of its work's calls. Arguments are encrypted, so each is read only once."""

    def __init__(self, known: ForkCache) -> None:
        self._fork_cache = known
        self._by_call: defaultdict[tuple[str, bytes], set[UUID]] = defaultdict(set)
        self._indexed: set[UUID] = set()
        self._erased: defaultdict[str, set[UUID]] = defaultdict(set)
        self._read_up_to: dict[tuple[UUID, str], int] = {}

    def find(self, caller: TaskState, call: ToolCall) -> Search:
        if call.undoes or not (tasks := suspects(caller)):
            return Search()
        view = Visibility(self._fork_cache, caller, tasks)
        hidden = [task.id for task in tasks if view.is_hidden(task, None)]
        self._index(call.name, hidden, [task.id for task in tasks if task.has_unseen])
        equal = self._by_call[call.name, digest(call.arguments)]
        # A call whose arguments were erased cannot be compared, so it may be the same one.
        same = Intent.objects.filter(id__in=equal | self._erased[call.name])
        standing = same.filter(~Q(compensation__in=("started", "done")), undoes=None)
        effects = map(tables.INTENTS.of, standing.order_by("created_at", "seq"))
        unseen = (e for e in effects if e.may_have_happened and not view.has_seen(e))
        own = (e for e in unseen if owners.current().is_own(e, caller.agent))
        twin = min(own, key=lambda effect: effect.id not in equal, default=None)
        is_alone = all(task.id == caller.id for task in tasks)
        return Search(twin, None if is_alone else view.shared_lock())

    def _index(self, tool: str, hidden: list[UUID], partly: list[UUID]) -> None:
        """Read every call that the `hidden` tasks made, and the unseen calls of the others."""
        after = [self._read_up_to.get((task, tool), 0) for task in hidden]
        rows = query(_NEW_CALLS, {"tasks": hidden, "after": after, "tool": tool}) if hidden else []
        for _, task, seq, *_ in rows:
            self._read_up_to[task, tool] = max(seq, self._read_up_to.get((task, tool), 0))
        rows += query(_UNSEEN_CALLS, {"tasks": partly, "tool": tool}) if partly else []
        # An approver's edit makes two forms of a call: the one asked for, and the one sent.
        new = {
            (row[0], row[1], part)
            for row in rows
            if row[0] not in self._indexed
            for part in row[3:]
        }
        values = reading.values([(task, part) for _, task, part in new], secrets=True)
        for id, _, part in new:
            self._indexed.add(id)
            if part in values:
                self._by_call[tool, digest(values[part])].add(id)
            else:
                self._erased[tool].add(id)


def digest(arguments: bytes) -> bytes:
    return hashlib.sha256(codec.canonical(arguments)).digest()
