"""A trigger that migration 0001 creates and 0002 drops. Only those migrations use this module."""

from collections.abc import Sequence
from typing import Any

from django.db.models import BaseConstraint

_CREATE = """
CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {table} (chain, seq) VALUES (NEW.chain, NEW.seq);
    RETURN NULL;
END $$;
CREATE TRIGGER {name} AFTER INSERT ON ledger_event
   FOR EACH ROW WHEN (NEW.type IN ({types})) EXECUTE FUNCTION {name}()"""


class FilledByEvents(BaseConstraint):
    def __init__(self, *, name: str, types: Sequence[str]) -> None:
        super().__init__(name=name)
        self.types = list(types)

    def constraint_sql(self, model: Any, schema_editor: Any) -> Any:
        schema_editor.deferred_sql.append(self.create_sql(model, schema_editor))

    def create_sql(self, model: Any, schema_editor: Any) -> Any:
        types = ", ".join(map(schema_editor.quote_value, self.types))
        return _CREATE.format(name=self.name, table=model._meta.db_table, types=types)

    def remove_sql(self, model: Any, schema_editor: Any) -> Any:
        return f"DROP FUNCTION {self.name} CASCADE"

    def deconstruct(self) -> Any:
        path, arguments, options = super().deconstruct()
        return path, arguments, {**options, "types": self.types}
