"""Keeps finished exports in the database, encrypted, where every web server can reach them."""

import zipfile
from collections.abc import Iterator
from typing import IO
from uuid import UUID

from ledger.format.bundle import layout
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Chunk
from ledger.store import keyfile

BUNDLE = "bundle.zip"
FILES = (BUNDLE, *layout.REPORTS)
_CHUNK_BYTES = 1 << 20


def keep(job: UUID, bundle: IO[bytes]) -> dict[str, int]:
    """Store the bundle, and each report as a file of its own. Return their sizes."""
    Chunk.objects.filter(job=job).delete()
    bundle.seek(0)
    sizes = {BUNDLE: _keep(job, BUNDLE, bundle)}
    with zipfile.ZipFile(bundle) as archive:
        for name in layout.REPORTS:
            with archive.open(name) as member:
                sizes[name] = _keep(job, name, member)
    return sizes


def read(job: UUID, name: str) -> Iterator[bytes]:
    chunks = Chunk.objects.filter(job=job, file=name)
    for id in chunks.order_by("id").values_list("id", flat=True):
        chunk = chunks.get(id=id)
        content = keyfile.keys().decrypt(job, chunk.commitment, chunk.key, bytes(chunk.ciphertext))
        if content is None:
            raise Damaged(SYSTEM, None, "file", f"the stored {name} of export {job} was altered")
        yield content


def _keep(job: UUID, name: str, file: IO[bytes]) -> int:
    keys, size = keyfile.keys(), 0
    while content := file.read(_CHUNK_BYTES):
        commitment, sealed = keys.encrypt(job, content)
        Chunk.objects.create(
            job_id=job, file=name, commitment=commitment, key=keys.current, ciphertext=sealed
        )
        size += len(content)
    return size
