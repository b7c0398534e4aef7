"""One tool of an upstream, in the engine's terms: its request, its hooks and its outcomes."""

import json
import re
from collections.abc import Mapping
from typing import Any

from counterfoil import Error, Retry, UnstorableValue, codec
from counterfoil import protocol as p
from counterfoil.hosting import BusinessKey, NamedCall, origin_mark, version_of
from ledger.errors import Invalid
from ledger.store.database import Unreachable, release_connection
from workers.gateway import arguments as checks
from workers.gateway import listing
from workers.gateway.config import ToolSettings
from workers.gateway.progress import ADDRESS
from workers.gateway.upstream import WAIT_FOR_START, ErrorReply, NoReply, Unsent, Upstream

MARGIN = WAIT_FOR_START + 35
"""The supervisor's deadline is this much later than the tool's, which `Upstream` enforces itself.

The supervisor could only end the whole process, with every upstream and every other call.
"""
PATIENT = Retry(12, max_delay=60)
"""An approved call waits some minutes for its upstream, so that people are not asked again."""
READS_REPEAT_FOR = 365 * 86_400.0
LONGEST_ERROR = 20_000


class UpstreamTool:
    """The tool as this worker's upstream now lists it."""

    def __init__(self, upstream: Upstream, name: str) -> None:
        self._upstream, self._name = upstream, name
        self._settings = upstream.server.settings.tools.get(name, ToolSettings())
        self._definition = upstream.tools[name]
        self.name: str = self._definition["name"]
        self.version = version_of(self._definition)
        self._is_read = False

    def request(self, arguments: Mapping[str, Any], *, resumed: bool) -> p.ToolCall:
        server, own = self._upstream.server, self._settings
        self._is_read, is_unreviewed = self._standing(self._name)
        encoded = codec.encode(arguments)
        try:
            key = self._key(arguments)
        except Error:
            key = None  # `prepare` refuses the call.
        # Checking now spares the engine a second decision. A call that has waited is checked only
        # when the engine asks, after the tools have been listed again.
        checked = None if resumed else self.prepare(encoded)
        gate = p.ApprovalGate(1, None) if is_unreviewed else None
        has_readback = own.readback and not self._is_read
        return p.ToolCall(
            address=ADDRESS,
            name=self.name,
            arguments=encoded,
            timeout=self._definition["behaviour"]["timeout"] + MARGIN,
            retry=PATIENT if resumed else listing.RETRY,
            secret=frozenset(),
            version=self.version,
            settle=self._definition["behaviour"]["settle"],
            idempotent_for=READS_REPEAT_FOR if self._is_read else None,
            key=key,
            key_lifetime=own.key_lifetime,
            gate=gate,
            declared=gate,
            hooks=frozenset(["before", "describe", *(["readback"] if has_readback else [])]),
            note=None,
            cause=None,
            rate=None,
            undoes=None,
            document=lambda: self._definition,
            origin=(origin_mark("upstream", server.name),),
            expires=server.settings.expires,
            prepared=checked if isinstance(checked, p.Prepared) else None,
        )

    def _standing(self, name: str) -> tuple[bool, bool]:
        """Whether the tool is a read, and whether it needs review. If unsure, it is an effect."""
        try:
            known = listing.current(self._upstream.server.name)
        finally:
            release_connection()
        state, own = known.tools.get(name) if known else None, self._upstream.tools.get(name)
        if state is None or own is None:
            return False, False
        # Another worker's copy of the server may be the one whose listing is on record.
        return state.is_read and state.version == version_of(own), state.unreviewed

    def _key(self, arguments: Mapping[str, Any]) -> str | None:
        if self._settings.key is None:
            return None
        make = BusinessKey(self.name, NamedCall(lambda **named: None), self._settings.key)
        return make(checks.defaults(self._definition) | dict(arguments))

    def prepare(self, given: bytes, edit: bytes | None = None) -> p.Prepared | p.NotSent:
        """Check the arguments, with any edit. The before-state is the tool's own definition.

        So if the upstream changes the tool, the engine voids an approval that was given earlier.
        """
        listed = self._definition["mcp"]
        try:
            if self._name not in self._upstream.offered:
                raise Invalid("unknown_tool", f"The server no longer offers {self._name}.")
            changes = checks.as_sent(codec.decode(edit)) if edit else {}
            arguments = codec.decode(given) | changes
            checks.check(self._definition, arguments)
            key = self._key(arguments)
        except (Invalid, Error) as error:
            return p.NotSent(p.Raised(type(error).__name__, str(error)), retryable=False)
        before = {"tool": listed.get("description", self._name), "definition": version_of(listed)}
        stored = codec.encode(arguments) if changes else given
        return p.Prepared(stored, key, codec.encode(before), checks.title(self._name, arguments))

    def send(self, work: p.Run) -> p.Outcome:
        arguments = codec.decode(work.arguments)
        try:
            result = self._upstream.call(
                self._definition, arguments, work, effect=not self._is_read
            )
        except Unsent as why:
            return p.NotSent(p.Raised("Unsent", str(why)), retryable=True)
        except NoReply as failure:
            error = p.Raised("NoReply", str(failure), stopped=failure.stopped)
            return p.NotSent(error, retryable=not failure.timed_out) if self._is_read else error
        except ErrorReply as reply:
            return self._after_error(str(reply))
        if result.get("isError") and not self._is_read:
            return self._after_error(_text_of(result))
        return _storable(result)

    def _after_error(self, text: str) -> p.Outcome:
        """MCP's servers report an error after the effect just as they do one before it."""
        error = p.Raised("UpstreamError", text[:LONGEST_ERROR] or "It gave no reason.")
        is_refusal = any(_says(text, phrase) for phrase in self._settings.refusals)
        return p.NotSent(error, retryable=False) if is_refusal or self._is_read else error

    def perform(self, task: str, work: p.ReadBack) -> p.ReadbackResult:
        """Run the readback. The worker finds a tool by its name for this, outside any task."""
        try:
            return self._read_back(work)
        except (Unsent, NoReply, ErrorReply, Invalid, Error, *Unreachable) as error:
            return _inconclusive(str(error))

    def _read_back(self, work: p.ReadBack) -> p.ReadbackResult:
        arguments = checks.defaults(self._definition) | codec.decode(work.arguments)
        if (readback := self._settings.readback) is None:
            return _inconclusive("The file no longer gives this tool a readback.")
        if not self._standing(readback.tool)[0]:
            return _inconclusive(f"{readback.tool} is not a read, so it was not called.")
        reader, asked = self._upstream.tools[readback.tool], _fill(readback.arguments, arguments)
        checks.check(reader, asked)
        result = self._upstream.call(reader, asked, work, effect=False)
        text = _text_of(result)
        found = _says(text, _spell(readback.found, arguments)) and not result.get("isError")
        absent = bool(readback.absent and _says(text, _spell(readback.absent, arguments)))
        if found == absent:
            which = 'both "found" and "absent"' if found else 'neither "found" nor "absent"'
            return _inconclusive(f"The answer of {readback.tool} fits {which}: {text[:2000]}")
        if absent:
            return p.ReadbackResult("absent")
        return p.ReadbackResult("found", _storable(result))


def _inconclusive(why: str) -> p.ReadbackResult:
    return p.ReadbackResult("inconclusive", p.Raised("Inconclusive", why))


def _storable(result: dict[str, Any]) -> p.Returned | p.Described:
    try:
        return p.Returned(codec.encode(result))
    except UnstorableValue as error:
        return p.Described(str(error))


def _text_of(result: Mapping[str, Any]) -> str:
    texts = [block["text"] for block in result.get("content", ()) if block["type"] == "text"]
    if not texts and "structuredContent" in result:
        return json.dumps(result["structuredContent"], ensure_ascii=False)
    return "\n".join(texts)


def _says(text: str, phrase: str) -> bool:
    """Whether the text has the phrase as whole words, so that "order 1" is not in "order 12"."""
    if not phrase.strip():
        return False
    start = r"(?<!\w)(?<!\d[.,])" if phrase[0].isalnum() else ""
    end = r"(?!\w|[.,]\d)" if phrase[-1].isalnum() else ""
    return re.search(start + re.escape(phrase) + end, text) is not None


def _spell(template: str, arguments: Mapping[str, Any]) -> str:
    try:
        return template.format_map(arguments)
    except (LookupError, AttributeError, TypeError, ValueError):
        message = f"The readback's {template!r} cannot be made from the call's arguments."
        raise Invalid("invalid_input", message) from None


def _fill(value: Any, arguments: Mapping[str, Any]) -> Any:
    """Put the call's arguments in the readback's. Text that is only "{name}" keeps its type."""
    if isinstance(value, dict):
        return {key: _fill(item, arguments) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, arguments) for item in value]
    if not isinstance(value, str):
        return checks.as_sent(value)
    if value[1:-1] in arguments and value == f"{{{value[1:-1]}}}":
        return arguments[value[1:-1]]
    return _spell(value, arguments)
