"""Prepares an agent's arguments from its input or saved state, validating each value only once."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from counterfoil import codec
from counterfoil._definitions import validated
from counterfoil._definitions.validated import Slot
from counterfoil._errors import Error, InvalidInput
from counterfoil._runtime.context import Branch, inside
from counterfoil._runtime.loop import complete
from counterfoil._signatures.schemas import Schema
from counterfoil.protocol import SavedState

Named = dict[str, Any]


@dataclass(frozen=True)
class StateReader:
    schema: Schema
    secret: Collection[str]
    version: int
    migrate: Callable[[Named, int], Any] | None

    def at_start(self, branch: Branch, saved: SavedState) -> Named:
        """Return the agent's arguments, which are the same on the first run and on every replay."""
        if saved.version > self.version:
            raise Error(f"Its state is of version {saved.version}, which is newer than this code.")
        state: Named = codec.decode(saved.state)
        slot = validated.look_up(branch, "input")
        if self.migrate and saved.version < self.version:
            return self._migrated(slot, saved, state)
        if slot.found:
            return self._recorded(slot.found, state)
        with inside(None):
            if slot.is_past:
                return self._unrecorded(saved, state)
            before = _stored(state)
            if saved.continuation:
                arguments = self._recheck_types(state)
            else:
                arguments = self.schema.read_arguments(state)
        # With no record, a replay would take this for a history that is older than records.
        is_needed = not self.schema.validators.unrepeatable.isdisjoint(arguments)
        return self._record(slot, before, arguments, always=is_needed)

    def to_save(self, given: Named, received: Mapping[str, Any]) -> Named:
        """Check the state in a `Continue`. No validator runs on a value that has its type."""
        copy = codec.decode(codec.encode(given))
        passed_on = {name for name in given if name in received and given[name] is received[name]}
        with inside(None):
            keep = passed_on & self.schema.validators.unrepeatable
            typed = self.schema.read_arguments(copy, keep=keep, trust_all=True)
        # A type that cannot be stored is made afresh from what was given, in each execution.
        unstorable = [name for name, stored in _stored(typed).items() if stored is None]
        return typed | {name: given[name] for name in unstorable}

    def for_call(self, slot: Slot, given: Named, received: Named, *, mark: bool) -> Named:
        """The next arguments of an agent that was called as a function, and has continued."""
        if slot.found:
            return self._recorded(slot.found, codec.decode(codec.encode(given)))
        return self._record(slot, _stored(given), self.to_save(given, received), always=mark)

    def _record(
        self, slot: Slot, before: Mapping[str, bytes | None], arguments: Named, *, always: bool
    ) -> Named:
        """Record the arguments that differ from `before`, and return them all as a replay would."""
        after = _stored(arguments)
        again = [name for name in after if after[name] is None]
        changed = {n: arguments[n] for n in after if after[n] and after[n] != before.get(n)}
        if changed or always:
            slot.record(changed, self.secret, names=list(arguments), again=again)
        return {n: codec.decode(kept) if kept else arguments[n] for n, kept in after.items()}

    def _recorded(self, found: Named, state: Named) -> Named:
        about = found["about"]
        known = state | found["values"]
        arguments = {name: known[name] for name in about["names"] if name in known}
        # This also finds out whether today's code still takes arguments of these names.
        with inside(None):
            keep = arguments.keys() - about["again"]
            return self.schema.read_arguments(arguments, keep=keep)

    def _unrecorded(self, saved: SavedState, state: Named) -> Named:
        """Validate again where there is no record: nothing changed, or the task predates it."""
        arguments = self.schema.read_arguments_in_full(codec.decode(saved.state))
        before = _stored(state)
        # The decoded value is preferred, as only its sets have the same order in every process.
        return {
            name: state[name] if stored and stored == before.get(name) else arguments[name]
            for name, stored in _stored(arguments).items()
        }

    def _recheck_types(self, state: Named) -> Named:
        """Check saved state against the hints, which a deploy may have changed."""
        # A validator may return another type than its hint names. Such a value is left as it is.
        suspect = self.schema.validators.unrepeatable & state.keys()
        keep = {name for name in suspect if not isinstance(state[name], str | list | dict)}
        with contextlib.suppress(InvalidInput):
            return self.schema.read_arguments(state, keep=keep, trust_all=True)
        return self.schema.read_arguments(state, keep=suspect, trust_all=True)

    def _migrated(self, first: Slot, saved: SavedState, state: Named) -> Named:
        """Run the migrate hook, or reuse its record. `first` records the original input."""
        assert self.migrate
        # A corrected hook must run afresh, or restoring the code could not unblock a task.
        source = validated.fingerprint([self.version, _source_of(self.migrate)])
        slot = validated.look_up(first.branch, "migrated", source)
        if slot.found and not slot.found["about"]["again"]:
            return self._recorded(slot.found, {})
        before = _stored(state)
        with inside(None):
            for version in range(saved.version, self.version):
                state = complete(self.migrate(state, version))
            if not isinstance(state, dict):
                raise InvalidInput(f"The migrate hook gave a {type(state).__name__}, not a dict.")
            # What the hook left alone keeps the value that the task has been using.
            untouched = {n for n, stored in _stored(state).items() if stored == before.get(n, b"")}
            earlier = first.found["values"] if first.found else {}
            kept = {name: value for name, value in earlier.items() if name in untouched}
            if saved.continuation:
                arguments = self.schema.read_arguments(state | kept, trust_all=True)
            else:
                arguments = self._validate_migrated(state, kept)
        return arguments if slot.found else self._record(slot, {}, arguments, always=True)

    def _validate_migrated(self, state: Named, kept: Named) -> Named:
        """Validate migrated input, keeping each earlier validated value that still has its type."""
        others = self.schema.read_arguments(state, keep=kept)
        with contextlib.suppress(InvalidInput):
            return self.schema.read_arguments(
                others | kept, keep=others.keys() - kept, trust_all=True
            )
        return self.schema.read_arguments(others, keep=others.keys() - kept)


def _stored(arguments: Named) -> dict[str, bytes | None]:
    return {name: validated.storable(value) for name, value in arguments.items()}


def _source_of(hook: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(hook)
    except (OSError, TypeError):
        return getattr(hook, "__qualname__", "")
