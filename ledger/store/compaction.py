"""Takes an event apart into the narrow columns in which it is stored.

The view `ledger_event` puts the header and the facts together again, byte for byte, and every
reader selects from that view. So the tag and the chain check the stored columns and the rebuilding
at once. docs/decisions/storage.md has the reasons.

The facts of the commonest types are stored as *short facts*. In those, one control character stands
for each long id and each phrase that most such events repeat. JSON has no bare control characters,
so nothing else can be mistaken for one.
"""

from ledger.format.events import Damaged, Event, Stored
from ledger.models.record import is_commitment
from ledger.store.draft import Draft

FIRST_PART, SECOND_PART, INTENT = "\x01", "\x02", "\x03"
"""These stand for the commitments of the event's first two parts, and for its intent's id."""

_ANSWERED = (
    '{"parts":{"arguments":"\x01","result":"\x02"},"address":"',
    '","name":"',
    '","attempt":1,"form":"value","took_ms":',
)
# This is a stored format. The SQL function `ledger_facts` has the same list, so a change needs a
# migration. Add a phrase only at the end of its type's list, as its place gives its character.
PHRASES = {
    "step.completed": _ANSWERED,
    "model.replied": (
        *_ANSWERED,
        ',"input_tokens":',
        ',"output_tokens":',
        ',"cost_nanos":',
        ',"uncounted":null,"model_name":',
    ),
    "intent.created": (
        '{"parts":{"arguments":"\x01"',
        '},"intent":"\x03","address":"',
        '","tool":"',
        '","version":"',
        '","backoff":{"attempts":5,"delay":0.5,"max_delay":300.0}',
        ',"ruling":{"policy":',
        ',"effect":"allow","ground":"default","rule":null}',
        ',"gate":null,"own_gate":null,"key":',
        ',"key_lifetime":null,"verify":false,"compensable":false,"undoes":null',
        ',"site":"',
    ),
    "attempt.started": (
        '{"parts":{},"intent":"\x03","attempt":1,"worker":"',
        '","policy":',
        ',"approval":null,"deadline":"',
        'Z","idempotent_until":null,"readback":false,"settle":',
    ),
    "intent.succeeded": (
        '{"parts":{"result":"\x01"},"intent":"\x03","attempt":1,"witness":"tool","form":"value"}',
    ),
    "task.created": (
        '{"parts":{"input":"\x01"},"version":"',
        '","state_version":1,"budget":{"calls":250000,"tokens":100000000,'
        '"cost_nanos":1000000000000,"running_ms":86400000,"repeats":100}',
        ',"on_behalf_of":null,"origin":null,"lineage":[],"requesters":[],"hops":0,"continuation":0',
        ',"lane":null,"position":0,"remote":false',
        ',"format":2,"keyed":false,"tick":null,"traceparent":null',
    ),
    "task.claimed": ('{"parts":{},"worker":"', '","epoch":', ',"version":"', '","code":"'),
    "task.completed": ('{"parts":{"result":"\x01"}}',),
}
_CODES = {
    type: [(phrase, chr(code)) for code, phrase in enumerate(phrases, ord(INTENT) + 1)]
    for type, phrases in PHRASES.items()
}

# Each value that may be None is sent as text, which PostgreSQL reads as this type. psycopg prepares
# a statement for each mix of parameter types, and gives None the same type as text.
COLUMNS = {
    "type": "text",
    "ref": "int",
    "prev": "bytea",
    "action": "bytea",
    "body": "bytea",
    "salt": "bytea",
    "tag": "bytea",
    "facts": "bytea",
    "short_facts": "text",
    "first_part": "bytea",
    "second_part": "bytea",
    "intent": "uuid",
}
"""The columns that differ between the events of one commit, with their SQL types."""


def require_rebuildable(draft: Draft) -> None:
    """Refuse headers that would read back as other bytes. Their tags could never match."""
    if draft.after.hash is not None and not is_commitment(draft.after.hash):
        raise Damaged(draft.after.chain, None, "table", "the stored head of its chain is no hash")
    for event in draft.events:
        if event.header.at != draft.at or event.header.actor != draft.actor:
            raise ValueError("All events of one commit must have its time and its actor.")


def values_of(event: Event, stored: Stored) -> tuple[str | bytes | None, ...]:
    """The event's value for each of `COLUMNS`."""
    header = event.header
    ref = None if header.ref is None else str(header.ref)
    hashes = map(_bytea, (header.prev, header.action, header.body))
    always = (header.type, ref, *hashes, stored.salt, stored.tag)
    if (codes := _CODES.get(header.type)) is None:
        return (*always, _bytea(stored.facts.hex()), None, None, None, None)
    first, second, *_ = (*filter(is_commitment, event.facts.parts.values()), None, None)
    intent = str(id) if (id := getattr(event.facts, "intent", None)) else None
    short = stored.facts.decode()
    for text, code in ((first, FIRST_PART), (second, SECOND_PART), (intent, INTENT), *codes):
        if text:
            short = short.replace(text, code)
    return (*always, None, short, _bytea(first), _bytea(second), intent)


def _bytea(hex: str | None) -> str | None:
    return None if hex is None else "\\x" + hex
