"""A business key lets one call through, across all tasks. A unique index settles any race."""

from datetime import timedelta

from django.db.models import Q

from counterfoil import _codec
from counterfoil._protocol import ToolCall
from ledger import keyfile, reading, recorded, tables, writer
from ledger.draft import TaskDraft, text
from ledger.models import Intent
from ledger.pure import facts as f
from ledger.pure.state import IntentState
from workers.engine.work import sight


def keyed_hash(tool: str, key: str) -> str:
    return keyfile.keys().mac("business key", _codec.encode([tool, key])).hex()


def holder(draft: TaskDraft, key: str) -> IntentState | None:
    """The intent that has the key. One that was failed by a verdict and then succeeded has too."""
    acted = Q(conflict__isnull=False, result__isnull=False)
    for row in Intent.objects.filter(Q(holds_key=True) | acted, key=key).order_by("-holds_key"):
        first = tables.INTENTS.of(row)
        lifetime = None if first.is_open else first.key_lifetime
        if lifetime is None or draft.at < first.status_at + timedelta(seconds=lifetime):
            return first
        recorded.require_result(first)
        _release(draft, first)
    recorded.require_key_not_hidden(key)
    return None


def _release(draft: TaskDraft, first: IntentState) -> None:
    def release(theirs: TaskDraft) -> None:
        if theirs.state.intents[first.id].key:
            theirs.add(f.KeyReleased(intent=first.id))

    # In a commit of its own even for this task, since the index must be free before the claim.
    writer.append(writer.FromTables(first.task, first.id), draft.actor, release)


def follow(draft: TaskDraft, call: ToolCall, first: IntentState) -> f.Wait | None:
    """Wait for the first call, take its result, or refuse. In no case does this call run."""
    wanted = [(first.task, part) for part in (first.arguments, first.result) if part]
    parts = reading.values(wanted, secrets=True)
    arguments = parts.get(first.arguments)
    if arguments and _codec.canonical(arguments) != _codec.canonical(call.arguments):
        _refuse(draft, call, first, "with other arguments")
    elif first.is_open:
        return f.Wait(kind="key", intent=first.id)
    elif first.compensation in ("started", "done"):
        _refuse(draft, call, first, "by a call that has since been undone")
    elif not (arguments and first.form and first.result in parts):
        fate = "has been erased" if reading.erased(wanted) else "can no longer be read"
        _refuse(draft, call, first, f"by a call whose record {fate}")
    else:
        recorded.require_result(first)
        same = f.CallDeduplicated(
            address=call.address,
            name=call.name,
            first_task=first.task,
            first_intent=first.id,
            form=first.form,
        )
        result = draft.hide_echoes(parts[first.result], call.arguments, call.secret)
        draft.add(same, arguments=draft.hide(call.arguments, call.secret), result=result)
        sight.rely_on(draft, first)
    return None


def exclude(draft: TaskDraft, call: ToolCall, first: IntentState) -> f.Wait | None:
    """For a caller that may not see the first call. It learns only that the key is taken."""
    if first.is_open:
        return f.Wait(kind="key", intent=first.id)
    _refuse(draft, call, None, "by an agent that this account does not reach")
    return None


def _refuse(draft: TaskDraft, call: ToolCall, first: IntentState | None, how: str) -> None:
    refused = f.CallRefused(
        address=call.address,
        name=call.name,
        code="key_conflict",
        first_task=first.task if first else None,
        first_intent=first.id if first else None,
    )
    where = f", in task {first.task}" if first else ""
    reason = (
        f"Tool {call.name} did not run: its key {(call.key or '')[:200]!r} was already used {how}"
        f"{where}. If this is another action, give it another key."
    )
    draft.add(refused, arguments=draft.hide(call.arguments, call.secret), reason=text(reason))
