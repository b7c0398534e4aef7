"""Stores events as narrow columns, behind a view. See `ledger.store.compaction`."""

import functools

from django.db import migrations, models

from ledger.store.conversion import Conversion

ANSWERED = (
    '{"parts":{"arguments":"\x01","result":"\x02"},"address":"',
    '","name":"',
    '","attempt":1,"form":"value","took_ms":',
)
# A copy of `compaction.PHRASES`, since a migration must not change when the code does.
PHRASES = {
    "step.completed": ANSWERED,
    "model.replied": (
        *ANSWERED,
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
IDS = (
    "coalesce(encode(first_part, 'hex'), '')",
    "coalesce(encode(second_part, 'hex'), '')",
    "coalesce(intent::text, '')",
)


def codes(type: str) -> list[tuple[str, str]]:
    """SQL for each piece of text that is replaced in this type's facts, and for its character."""
    phrases = ("".join(map(escaped, phrase)) for phrase in PHRASES[type])
    texts = (*IDS, *(f"E'{phrase}'" for phrase in phrases))
    return [(text, f"E'{escaped(chr(code))}'") for code, text in enumerate(texts, 1)]


def escaped(character: str) -> str:
    return character if character >= " " else f"\\x{ord(character):02x}"


def replaced(text: str, pairs: list[tuple[str, str]]) -> str:
    return functools.reduce(lambda sql, pair: f"replace({sql}, {pair[0]}, {pair[1]})", pairs, text)


def expanded(type: str) -> str:
    return replaced("short_facts", [(code, text) for text, code in reversed(codes(type))])


# PL/pgSQL, because it prepares only the branch that it takes.
FACTS_FUNCTION = f"""
CREATE FUNCTION ledger_facts(type text, short_facts text, first_part bytea, second_part bytea,
                             intent uuid)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 20 AS $$ BEGIN
    IF short_facts IS NULL THEN RETURN '';
    {" ".join(f"ELSIF type = '{t}' THEN RETURN convert_to({expanded(t)}, 'UTF8');" for t in PHRASES)}
    END IF;
    RETURN '';
END $$"""
REBUILT_FACTS = "ledger_facts(type, short_facts, first_part, second_part, intent)"
FACTS = f"coalesce(facts, {REBUILT_FACTS})"
# A commit tests each event for the index of keys, and rebuilding its facts would slow that. Nearly
# every call says in its short facts that it has no key: \x0b is the phrase that ends with "key":.
MAY_HAVE_KEY = """(CASE WHEN facts IS NOT NULL THEN position('"key":"'::bytea IN facts) > 0
                        ELSE type <> 'intent.created' OR strpos(short_facts, E'\\x0bnull') = 0 END)"""

# No two sets of values give the same header, so a change to any column breaks the tag.
REBUILT_HEADER = """convert_to(concat(
    '{"action":', coalesce('"' || encode(action, 'hex') || '"', 'null'),
    ',"actor":', to_json(actor),
    ',"agent":', coalesce(to_json(agent), 'null'),
    ',"at":', rtrim(to_json(at_second AT TIME ZONE interval '0')::text, '"'), '.',
    CASE WHEN at_micros BETWEEN 0 AND 999999 THEN lpad(at_micros::text, 6, '0') END,
    'Z","body":"', encode(body, 'hex'),
    '","log":"', (SELECT id::text FROM ledger_log LIMIT 1),
    '","prev":', coalesce('"' || encode(prev, 'hex') || '"', 'null'),
    ',"ref":', coalesce(ref::text, 'null'),
    ',"seq":', seq,
    ',"task":', coalesce(
        '"' || nullif(chain, '00000000-0000-0000-0000-000000000000')::text || '"', 'null'),
    ',"type":"', type, '","v":1}'), 'UTF8')"""

# The columns of a fixed width come first, so that none needs padding.
TABLE = """
CREATE TABLE ledger_compactevent (
    chain uuid NOT NULL, seq bigint NOT NULL,
    at_second timestamptz(0) NOT NULL, at_micros integer NOT NULL, ref integer, intent uuid,
    type text NOT NULL, agent text, actor text NOT NULL,
    prev bytea, action bytea, body bytea, salt bytea NOT NULL, tag bytea NOT NULL,
    first_part bytea, second_part bytea, short_facts text, facts bytea, header bytea,
    PRIMARY KEY (chain, seq))"""
RANDOM = [
    "intent",
    "prev",
    "action",
    "body",
    "salt",
    "tag",
    "first_part",
    "second_part",
    "short_facts",
    "facts",
    "header",
]
NO_STATISTICS = "ALTER TABLE ledger_compactevent " + ", ".join(
    f"ALTER {column} SET STATISTICS 0" for column in RANDOM
)
VIEW = f"""
CREATE VIEW ledger_event_new AS
SELECT chain, seq, coalesce(header, {REBUILT_HEADER}) AS header,
       {FACTS} AS facts, salt, tag,
       type, at_second + at_micros * interval '1 microsecond' AS at, agent, actor,
       at_second, at_micros, header IS NULL AS is_rebuilt, {MAY_HAVE_KEY} AS may_have_key, xmin
  FROM ledger_compactevent"""


def hex_or_null(text: str) -> str:
    """The bytes that this hex stands for. An altered row may hold anything, and must not raise."""
    is_hex = f"length({text}) = 64 AND btrim({text}, '0123456789abcdef') = ''"
    return f"CASE WHEN {is_hex} THEN decode(encode({text}, 'escape'), 'hex') END"


def after(name: str, column: str, length: int) -> str:
    """The bytes that follow this name in the column's JSON."""
    return f"""substr({column}, position('{name}'::bytea IN {column}) + {len(name)}, {length})"""


def quoted(number: int) -> str:
    """The text between the facts' quotation marks `number` and the next."""
    return f"""convert_to(split_part(text, '"', {number + 1}), 'UTF8')"""


SHORTENED = " ".join(f"WHEN '{type}' THEN {replaced('text', codes(type))}" for type in PHRASES)
# The columns are guessed from the bytes. If they do not give those bytes again, as in a row that
# was altered, the bytes are kept whole. `OFFSET 0` has each step's values computed only once.
COPY = f"""
, found AS (
    SELECT *, encode(facts, 'escape') AS text, date_trunc('second', at, 'UTC') AS at_second,
           coalesce(date_part('microseconds', at)::int % 1000000, 0) AS at_micros,
           {after('"prev":"', "header", 64)} AS prev_hex,
           {after('"action":"', "header", 64)} AS action_hex,
           {after('"body":"', "header", 64)} AS body_hex,
           split_part(encode({after('"ref":', "header", 10)}, 'escape'), ',', 1) AS ref_text,
           encode({after('"intent":"', "facts", 36)}, 'escape') AS intent_text
      FROM batch OFFSET 0)
, with_parts AS (
    SELECT *, {quoted(5)} AS first_hex, {quoted(9)} AS second_hex FROM found OFFSET 0)
, parsed AS (
    SELECT *, {hex_or_null("prev_hex")} AS prev, {hex_or_null("action_hex")} AS action,
           {hex_or_null("body_hex")} AS body, {hex_or_null("first_hex")} AS first_part,
           {hex_or_null("second_hex")} AS second_part,
           CASE WHEN ref_text ~ '^[0-9]{{1,9}}$' THEN ref_text::int END AS ref,
           CASE WHEN intent_text ~ '^[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}$'
                THEN intent_text::uuid END AS intent
      FROM with_parts OFFSET 0)
, shortened AS (SELECT *, CASE type {SHORTENED} END AS short_facts FROM parsed OFFSET 0)
, checked AS (
    SELECT *, header = {REBUILT_HEADER} AS is_rebuilt,
           short_facts IS NOT NULL AND facts = {REBUILT_FACTS} AS is_short
      FROM shortened OFFSET 0)
INSERT INTO ledger_compactevent
SELECT chain, seq, at_second, at_micros, CASE WHEN is_rebuilt THEN ref END,
       CASE WHEN is_short THEN intent END, type, agent, actor, CASE WHEN is_rebuilt THEN prev END,
       CASE WHEN is_rebuilt THEN action END, CASE WHEN is_rebuilt THEN body END, salt, tag,
       CASE WHEN is_short THEN first_part END, CASE WHEN is_short THEN second_part END,
       CASE WHEN is_short THEN short_facts END, CASE WHEN NOT is_short THEN facts END,
       CASE WHEN NOT is_rebuilt THEN header END
  FROM checked"""
COUNT_COPIED = """
SELECT count(*) FROM batch old, LATERAL (
       SELECT * FROM ledger_event_new WHERE (chain, seq) = (old.chain, old.seq) LIMIT 1) new
 WHERE (old.header, old.facts, old.salt, old.tag, old.type, old.at, old.agent, old.actor)
       IS NOT DISTINCT FROM
       (new.header, new.facts, new.salt, new.tag, new.type, new.at, new.agent, new.actor)"""

OLD_INDEXES = "event_by_type, event_by_agent, event_by_actor, event_mentions, event_notable"
ROUTINE = (
    "attempt.started",
    "intent.created",
    "intent.succeeded",
    "model.replied",
    "step.completed",
)
# An entry of the first three names a second and no event. PostgreSQL stores equal entries once.
# The last two are on the rebuilt facts, so that no other way of storing them hides an event. Their
# text must match `ledger.models.record.MENTIONED` and `ledger.store.row_checks`.
INDEXES = {
    "event_by_type": "(type, at_second)",
    "event_by_agent": "(agent, type, at_second)",
    "event_by_actor": "(actor, type, at_second, agent)",
    "event_notable": f"(chain, seq) WHERE type NOT IN {ROUTINE}",
    "system_by_type": "(type, seq) WHERE chain = '00000000-0000-0000-0000-000000000000'",
    "event_mentions": f"""
        (substring(encode({FACTS}, 'escape') FROM '"(?:first_task|source|to)":"([^"]*)"'))
        WHERE type IN ('call.deduplicated', 'call.refused', 'memory.read', 'signal.sent')""",
    "event_by_key": f"""
        (substring(encode(substr({FACTS}, position('}}'::bytea IN {FACTS})), 'escape')
                   FROM '"key":"([0-9a-f]+)"'), at_second, at_micros)
        WHERE type IN ('intent.created', 'intent.revised', 'memory.written')
          AND {MAY_HAVE_KEY}""",
}
APPEND_ONLY = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_compactevent
   FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()"""
ERASABLE = """
CREATE OR REPLACE FUNCTION ledger_erasable(of_chain uuid) RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM ledger_compactevent JOIN ledger_leaf USING (chain, seq)
                    WHERE chain = of_chain AND type = 'parts.erased')"""

CONVERSION = Conversion(
    rows="events",
    table="ledger_event",
    key=("chain", "seq"),
    is_done="SELECT to_regclass('ledger_compactevent') IS NOT NULL",
    begin=(
        # Dropping these first frees more of the disk than the new table takes.
        f"DROP INDEX IF EXISTS {OLD_INDEXES}, system_by_type, event_by_key",
        FACTS_FUNCTION,
        TABLE,
        NO_STATISTICS,
        APPEND_ONLY,
        VIEW,
    ),
    copy=COPY,
    count_copied=COUNT_COPIED,
    finish=(
        *(f"CREATE INDEX {name} ON ledger_compactevent {of}" for name, of in INDEXES.items()),
        ERASABLE,
        "DROP TABLE ledger_event_old",
        "ALTER VIEW ledger_event_new RENAME TO ledger_event",
    ),
)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ledger", "0008_differences")]
    operations = [
        migrations.RunPython(CONVERSION),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.DeleteModel("Event"),
                migrations.CreateModel(
                    name="Event",
                    fields=[
                        ("pk", models.CompositePrimaryKey("chain", "seq", serialize=False)),
                        ("chain", models.UUIDField()),
                        ("seq", models.BigIntegerField()),
                    ],
                    options={"db_table": "ledger_event", "managed": False},
                ),
            ]
        ),
    ]
