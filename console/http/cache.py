"""Django's database cache, with a keyed tag on each value.

Django unpickles what it finds in the table. Without the tag, anyone who could write a row could run
code in the web server, and so get the keys.
"""

import base64
import binascii
import hmac
import pickle
from collections.abc import Iterable
from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT
from django.core.cache.backends.db import DatabaseCache
from django.db import connection
from django.utils import timezone

from ledger.store import keyfile

_TAG_BYTES = 32


class TaggedCache(DatabaseCache):
    """A row whose tag is wrong is a miss."""

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> dict[Any, Any]:
        names = {self.make_and_validate_key(key, version=version): key for key in keys}
        table = connection.ops.quote_name(self._table)  # type: ignore[attr-defined]
        with connection.cursor() as cursor:
            sql = f"SELECT cache_key, value FROM {table} WHERE cache_key = ANY(%s) AND expires > %s"
            cursor.execute(sql, [list(names), timezone.now()])
            rows = cursor.fetchall()
        found = {}
        for name, text in rows:
            if (pickled := _open(name, text)) is not None:
                found[names[name]] = pickle.loads(pickled)
        return found

    def delete_expired(self) -> None:
        """Django does this only once the table is full."""
        table = connection.ops.quote_name(self._table)  # type: ignore[attr-defined]
        with connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table} WHERE expires < %s", [timezone.now()])

    def _base_set(self, mode: str, key: str, value: Any, timeout: Any = DEFAULT_TIMEOUT) -> bool:
        pickled = pickle.dumps(value)
        sealed = _OPENING + binascii.hexlify(_tag(key, pickled) + pickled) + _CLOSING
        return bool(super()._base_set(mode, key, sealed, timeout))  # type: ignore[misc]


# Django pickles the tagged value once more. These markers find it there without unpickling.
_OPENING, _CLOSING = b"<sealed>", b"</sealed>"


def _open(name: str, text: str) -> bytes | None:
    try:
        stored = base64.b64decode(text)
        sealed = binascii.unhexlify(stored.partition(_OPENING)[2].partition(_CLOSING)[0])
    except ValueError:
        return None
    tag, pickled = sealed[:_TAG_BYTES], sealed[_TAG_BYTES:]
    return pickled if hmac.compare_digest(tag, _tag(name, pickled)) else None


def _tag(name: str, pickled: bytes) -> bytes:
    return keyfile.keys().mac("cache", name.encode() + b"\0" + pickled)
