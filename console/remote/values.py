"""Values cross either as plain JSON, or in their stored form, which keeps Python's types."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from counterfoil import UnreadableValue, codec
from ledger import schemas
from ledger.errors import Invalid

Encoding = Literal["json", "stored"]

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_SPACE = re.compile(rb"\s")


@dataclass(frozen=True)
class Values:
    encoding: Encoding

    def read(self, field: str, given: Any) -> bytes:
        if self.encoding == "json":
            return schemas.encode(given, "invalid_field")
        if not isinstance(given, str):
            raise _wrong(field, "With the stored encoding, a value is JSON inside a string.")
        stored = given.encode(errors="surrogatepass")
        try:
            codec.check_item_count(stored)
            codec.structure(stored)
        except UnreadableValue as error:
            raise _wrong(field, str(error)) from None
        if _SPACE.search(_STRING.sub(b"", stored)):
            raise _wrong(field, "The stored form has no spaces outside its strings.")
        return stored

    def read_object(self, field: str, given: Any) -> bytes:
        stored = b"{}" if given is None else self.read(field, given)
        if not (stored.startswith(b"{") and isinstance(codec.plain(stored), dict)):
            raise _wrong(field, "It must be an object, with each value by name.")
        return stored

    def write(self, stored: bytes | None) -> Any:
        if stored is None:
            return None
        return codec.plain(stored) if self.encoding == "json" else stored.decode()


def _wrong(field: str, why: str) -> Invalid:
    return Invalid("invalid_field", f"The field '{field}' is wrong. {why}")
