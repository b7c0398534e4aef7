"""Lets only one call through for each business key, across all tasks. An index settles races."""

import functools
import itertools
import re
import unicodedata
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q

from counterfoil import codec
from counterfoil.protocol import ToolCall
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.models import Intent
from ledger.store import keyfile, reading, row_checks, tables, writer
from ledger.store.draft import TaskDraft
from workers.engine.intents import outcomes
from workers.engine.work import duplicates
from workers.names import owners
from workers.names.owners import Owners


def keyed_hash(key_space: str, key: str) -> str:
    """Each owner of a tool's name has a key space of its own."""
    return keyfile.keys().mac("business key", codec.encode([key_space, key])).hex()


def spellings(key: str) -> list[str]:
    """The forms under which a key may be stored. A new key is stored under the first.

    That has no invisible character, and no space but one between two words. So "1001 " is "1001",
    even inside "1001 :ch_7". Two keys that become one cannot share a result by mistake, since that
    needs equal arguments too. The first release stored keys as they came, hence the other forms.
    """
    spaced = " ".join("".join(c for c in key if unicodedata.category(c) != "Cf").split())
    return list(dict.fromkeys([re.sub(r"(?<![^\W_]) | (?![^\W_])", "", spaced), spaced, key]))


def hashes_for(draft: TaskDraft, tool: str, key: str | None) -> list[str]:
    """The hashes of `spellings`, for the tool that this task's agent knows by that name."""
    if not key:
        return []
    owner = owners.for_decision(draft).for_agent(tool, draft.state.task.agent)
    return [keyed_hash(owner.key_space if owner else tool, form) for form in spellings(key)]


def hash_for(draft: TaskDraft, tool: str, key: str | None) -> str | None:
    """The hash under which a new call's key is stored."""
    return next(iter(hashes_for(draft, tool, key)), None)


def first_call(
    draft: TaskDraft, call: ToolCall, known: Owners
) -> tuple[IntentState, str | None] | None:
    """The earlier call that has this call's key, with advice if it may be another tool's."""
    agent = draft.state.task.agent
    if not (call.key and (owner := known.for_agent(call.name, agent))):
        return None
    for space, key in itertools.product(
        sorted({owner.key_space, *owner.same_as}), spellings(call.key)
    ):
        if first := holder(draft, keyed_hash(space, key)):
            if first.tool != call.name or first.agent in owner.agents:
                return first, None
            return first, (
                f"by a tool of this name in agent {first.agent}, before owners were recorded. If "
                f"that is the same tool, an admin can share it with agent {first.agent}, and if "
                f"not, hand its name over to agent {agent}, under Agents, Tool names"
            )
    return _under_an_old_name(draft, call, known)


def _under_an_old_name(
    draft: TaskDraft, call: ToolCall, known: Owners
) -> tuple[IntentState, str] | None:
    """An earlier call with this key, of a tool that the same code had and no longer has."""
    if not call.key or call.keyed_tools is None:
        return None
    agent = draft.state.task.agent
    # For each hash that the key would have had, whether the tool came from the same file or code.
    is_same_code = {
        keyed_hash(owner.key_space, key): not owner.marks.isdisjoint(call.origin)
        for owner in known.missing_from(call.name, call.keyed_tools)
        if owner.has(agent) or not owner.marks.isdisjoint(call.origin)
        for key in spellings(call.key)
    }
    used = Intent.objects.filter(key__in=is_same_code) if is_same_code else []
    for key in sorted({row.key for row in used if row.key}):
        if (first := holder(draft, key)) and (is_same_code[key] or first.agent == agent):
            return first, (
                f"by tool {first.tool}, which this code no longer has. If that was renamed, give "
                f'it name="{first.tool}". Or an admin can say whether {first.tool} and {call.name} '
                "are the same tool, under Agents, Tool names"
            )
    return None


def wait_or_refuse(draft: TaskDraft, call: ToolCall, first: IntentState, how: str) -> f.Wait | None:
    """For a call that could repeat the first, but must not have its result or learn its id."""
    if first.is_open:
        return f.Wait(kind="key", intent=first.id)
    _refuse(draft, call, None, how)
    return None


def holder(draft: TaskDraft, key: str) -> IntentState | None:
    """The intent that has the key, counting one that succeeded after a person had failed it."""
    task = draft.state.task
    acted = Q(conflict__isnull=False, result__isnull=False)
    for row in Intent.objects.filter(Q(holds_key=True) | acted, key=key).order_by("-holds_key"):
        first = tables.INTENTS.of(row)
        lifetime = None if first.is_open else first.key_lifetime
        lasts = lifetime is None or draft.at < first.status_at + timedelta(seconds=lifetime)
        # The key is free if the caller's own work undid that call, and has since been retried.
        is_own = (first.undoer or first.task) in (*task.lineage, task.id)
        if lasts and not (first.compensation == "done" and is_own and not task.unwinding):
            return first
        row_checks.require_result(first)
        # This needs its own commit even in this task, to free the unique index for the claim.
        release = functools.partial(_release, first.id)
        writer.append(writer.FromTables(first.task, first.id), draft.actor, release)
    row_checks.require_key_not_hidden(key)
    return None


def _release(intent: UUID, draft: TaskDraft) -> None:
    if draft.state.intents[intent].key:
        draft.add(f.KeyReleased(intent=intent))


def follow(draft: TaskDraft, call: ToolCall, first: IntentState) -> f.Wait | None:
    """Wait for the first call, take its result, or refuse. In no case does this call run."""
    wanted = [(first.task, part) for part in (first.arguments, first.result) if part]
    parts = reading.values(wanted, secrets=True)
    arguments = parts.get(first.arguments)
    if arguments and codec.canonical(arguments) != codec.canonical(call.arguments):
        _refuse(draft, call, first, "with other arguments")
    elif first.is_open:
        return f.Wait(kind="key", intent=first.id)
    elif first.compensation in ("started", "done"):
        _refuse(draft, call, first, "by a call that has since been undone")
    elif not (arguments and first.form and first.result in parts):
        fate = "has been erased" if reading.erased(wanted) else "can no longer be read"
        _refuse(draft, call, first, f"by a call whose record {fate}")
    else:
        row_checks.require_result(first)
        draft.learn_secrets(wanted)
        record_duplicate(draft, call, first, parts[first.result])
        duplicates.rely_on(draft, first)
    return None


def record_duplicate(
    draft: TaskDraft, call: ToolCall, first: IntentState, result: bytes, **facts: Any
) -> None:
    """Answer the call with the first call's result."""
    facts |= {"first_task": first.task, "first_intent": first.id, "form": first.form}
    same = f.CallDeduplicated(address=call.address, name=call.name, **facts)
    draft.add(same, arguments=draft.hide(call.arguments, call.secret), result=result)


def _refuse(draft: TaskDraft, call: ToolCall, first: IntentState | None, how: str) -> None:
    where = f", in task {first.task}" if first else ""
    reason = (
        f"Tool {call.name} did not run: its key {(call.key or '')[:200]!r} was already used {how}"
        f"{where}. If this is another action, give it another key."
    )
    facts = {"first_task": first.task, "first_intent": first.id} if first else {}
    outcomes.refuse(draft, call, reason, code="key_conflict", **facts)
