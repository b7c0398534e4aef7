"""Narrow columns for the query tables. In Python they look like text and JSON.

`to_sql` gives SQL that makes the stored form from text or JSON, for the statements in
`ledger.store` that do not use the ORM.
"""

from typing import Any

from django.db import models
from django.db.models.expressions import Col


class HashField(models.TextField):
    """A hash in hex, which is stored as its bytes."""

    def db_type(self, connection: Any) -> str:
        return "bytea"

    def from_db_value(self, value: bytes | None, *_: Any) -> str | None:
        return None if value is None else value.hex()

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        return None if value is None else bytes.fromhex(value)

    def to_sql(self, text: str) -> str:
        return f"decode({text}, 'hex')"


class RecordField(models.JSONField):
    """A record, or a list of them, stored as a composite type so that no row repeats the names.

    A migration creates the type `composite`, with an attribute for each field of the record.
    """

    def __init__(self, *, composite: str, many: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.composite, self.many = composite, many

    def deconstruct(self) -> Any:
        name, path, arguments, options = super().deconstruct()
        return name, path, arguments, options | {"composite": self.composite, "many": self.many}

    def db_type(self, connection: Any) -> str:
        return f"{self.composite}[]" if self.many else self.composite

    def get_col(self, alias: str, output_field: Any = None) -> Col:
        return _ColumnAsJson(alias, self, output_field)

    def get_placeholder(self, *_: Any) -> str:
        return self.to_sql("%s")

    def to_sql(self, jsonb: str) -> str:
        if self.many:
            return f"ARRAY(SELECT jsonb_populate_recordset(NULL::{self.composite}, {jsonb}))"
        return f"jsonb_populate_record(NULL::{self.composite}, {jsonb})"


class _ColumnAsJson(Col):
    def as_sql(self, compiler: Any, connection: Any) -> Any:
        sql, parameters = super().as_sql(compiler, connection)
        return f"to_jsonb({sql})", parameters
