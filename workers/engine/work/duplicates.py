"""Finds an unseen effect that has the same tool and arguments as a new call."""

import hashlib
from collections import defaultdict
from uuid import UUID

from django.db.models import Q

from counterfoil import codec
from counterfoil.protocol import ToolCall
from ledger.format.state import IntentState
from ledger.models import Intent
from ledger.store import reading, tables
from ledger.store.draft import Outdated, TaskDraft
from ledger.store.queries import duplicates as queries
from workers.engine.work import visibility
from workers.engine.work.checking import RelativesCheck
from workers.engine.work.relatives import ForkCache
from workers.names import owners


class EffectIndex:
    """One task's index of its work's calls. It decrypts each call's arguments only once."""

    def __init__(self, fork_cache: ForkCache) -> None:
        self._fork_cache, self._check = fork_cache, RelativesCheck()
        self._by_call: defaultdict[tuple[str, bytes], set[UUID]] = defaultdict(set)
        self._indexed: set[UUID] = set()
        self._erased: defaultdict[str, set[UUID]] = defaultdict(set)
        self._read_up_to: defaultdict[tuple[UUID, str], int] = defaultdict(int)

    def duplicate(self, draft: TaskDraft, call: ToolCall) -> IntentState | None:
        """The effect that this call would repeat. The draft commits only if that is still so."""
        if call.undoes:
            return None
        return visibility.search(
            draft,
            draft.state.task,
            self._fork_cache,
            self._check,
            lambda view: self._find(view, call),
            lambda effect: effect.id in draft.base.intents,
        )

    def _find(self, view: visibility.Visibility, call: ToolCall) -> IntentState | None:
        self._index(call.name, view)
        equal = self._by_call[call.name, digest(call.arguments)]
        # A call whose arguments were erased cannot be compared, so it may be the same one.
        same = Intent.objects.filter(id__in=equal | self._erased[call.name])
        not_undone = same.filter(~Q(compensation__in=("started", "done")), undoes=None)
        standing = not_undone.exclude(status="reversed")
        effects = map(tables.INTENTS.of, standing.order_by("created_at", "seq"))
        unseen = (e for e in effects if e.may_have_happened and not view.has_seen(e))
        own = (e for e in unseen if owners.current().is_own(e, view.caller.agent))
        return min(own, key=lambda effect: effect.id not in equal, default=None)

    def _index(self, tool: str, view: visibility.Visibility) -> None:
        """Read every call that the hidden tasks made, and the marked calls of the others."""
        rows = queries.calls_after(tool, {id: self._read_up_to[id, tool] for id in view.hidden()})
        for _, task, seq, *_ in rows:
            self._read_up_to[task, tool] = max(seq, self._read_up_to[task, tool])
        rows += queries.marked_calls(tool, [task.id for task in view.suspects if task.has_unseen])
        # An approver's edit makes two forms of a call: the one asked for, and the one sent.
        unread = (row for row in rows if row[0] not in self._indexed)
        new = {(id, task, part) for id, task, _, *parts in unread for part in parts}
        values = reading.values([(task, part) for _, task, part in new], secrets=True)
        for id, _, part in new:
            self._indexed.add(id)
            if part in values:
                self._by_call[tool, digest(values[part])].add(id)
            else:
                self._erased[tool].add(id)


def rely_on(draft: TaskDraft, effect: IntentState) -> None:
    """The task takes this effect's result, so commit only if no task has begun to undo it."""

    def check() -> None:
        # A task that begins to undo it now waits for the lock, and then sees that we rely on it.
        if not queries.lock_against_undoing(effect.id):
            raise Outdated

    if effect.compensation == "possible":
        draft.in_transaction(check)


def digest(arguments: bytes) -> bytes:
    return hashlib.sha256(codec.canonical(arguments)).digest()
