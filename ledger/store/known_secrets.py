"""The secrets that one task has seen, so that nothing that it stores or logs reveals them.

A task learns them from its own secret parts, and from those of any value that it gets from another
task. Whatever repeats one is stored as a secret part too, so the next task learns it in turn.
"""

import contextlib
import json
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from counterfoil.hosting import SecretMatcher
from ledger.format import packing

_active: ContextVar["KnownSecrets | None"] = ContextVar("known_secrets", default=None)
_all: weakref.WeakSet["KnownSecrets"] = weakref.WeakSet()
_lock = threading.RLock()


class KnownSecrets:
    def __init__(self) -> None:
        self._certain: set[str] = set()
        self._in_containers: set[str] = set()
        """The strings and numbers inside secrets that are lists or objects."""
        self._public: set[str] = set()
        """Other fields of an object with a `SecretStr`. An approver must still see those."""
        self.texts: frozenset[str] = frozenset()

    def learn(self, parts: Iterable[bytes]) -> None:
        """Take note of any secret parts among these."""
        secrets = [part[1:] for part in parts if packing.is_secret(part)]
        if not secrets:
            return
        for value in secrets:
            if typed := packing.typed_secrets(value):
                self._certain.update(text for each in typed for text in packing.scalars(each))
                self._public.update(packing.scalars(value))
            elif value.startswith((b"{", b"[")):
                self._in_containers.update(packing.scalars(value))
            else:
                self._certain.update(packing.scalars(value))
        self.texts = frozenset(self._certain | (self._in_containers - self._public))
        with _lock:
            _all.add(self)

    def hide(self, value: bytes, keep: packing.Keep) -> bytes:
        """Cut out whatever repeats a secret. A worker gets the value back whole."""
        if not self.texts:
            return value
        # A secret in a field's name withholds the whole object. A secret object often has a plain
        # word too, such as "type": "card", which must not do that to every object with a card_id.
        words = {text for text in self.texts - self._certain if text.replace("_", "").isalpha()}
        in_value, in_name = SecretMatcher(self.texts), SecretMatcher(self.texts - words)
        return packing.hide_echoes(value, in_value.is_in, in_name.is_in, keep)

    def blank(self, value: bytes) -> bytes:
        """Blank out the secrets in text that people read, such as an error, and keep the rest."""
        if not self.texts:
            return value
        search = SecretMatcher(self.texts, some_are_prose=True)

        def blanked(token: bytes) -> bytes:
            old = json.loads(token)
            new = search.blank(old)
            return token if new == old else json.dumps(new, ensure_ascii=False).encode()

        return packing.with_strings(value, blanked)

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        """Make every draft that begins in this block use these secrets, even another task's."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)


def for_draft() -> KnownSecrets:
    return _active.get() or KnownSecrets()


def blank_all(text: str) -> str:
    """Blank out the secrets of every task that this process has in memory."""
    with _lock:
        secrets = frozenset[str]().union(*(known.texts for known in _all))
    return SecretMatcher(secrets, some_are_prose=True).blank(text) if secrets else text
