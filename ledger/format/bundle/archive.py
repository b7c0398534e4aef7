"""Reads a bundle's zip in bounded memory, without unpacking it. It may have been zipped again."""

import contextlib
import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from counterfoil.codec import reveal
from ledger.format.bundle import layout
from ledger.format.findings import Progress, no_progress

MOST_BYTES = 16 << 30
_SMALL = 4 << 20
_LONGEST_LINE = {layout.PARTS: 100 << 20, layout.BODIES: 16 << 20}
_BLOCK = 1 << 20
_BROKEN = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)
_CLUTTER = ("__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".directory")


class UnreadableBundle(Exception):
    """The bundle could not be checked, which says nothing about whether it is true."""


class Archive:
    def __init__(self, source: Path | IO[bytes], most_bytes: int = MOST_BYTES) -> None:
        with _explained():
            self._zip = zipfile.ZipFile(source)
        self.path = source if isinstance(source, Path) else None
        self._members, self.extra_files = _locate(self._zip.infolist())
        self.size = sum(member.file_size for member in self._members.values())
        if self.size > most_bytes:
            raise UnreadableBundle(
                f"It would unpack to {self.size / 2**30:,.1f} GiB, which is over the limit of "
                f"{most_bytes / 2**30:g}. If you expected that, raise it with --max-gib."
            )
        self.progress: Progress = no_progress
        self._read = 0
        self.digests: dict[str, layout.FileDigest] = {}

    def close(self) -> None:
        self._zip.close()

    def size_of(self, name: str) -> int | None:
        return self._members[name].file_size if name in self._members else None

    def small(self, name: str) -> bytes:
        """Read a whole file that ought to be small."""
        if (size := self.size_of(name)) is None:
            raise UnreadableBundle(f"It has no {name}, so it is not a whole bundle.")
        if size > _SMALL:
            message = f"Its {name} would unpack to {size:,} bytes, which no real one does."
            raise UnreadableBundle(message)
        return b"".join(self._blocks(name))

    def lines(self, name: str) -> Iterator[bytes]:
        """Yield each line without its line feed. A missing file has no lines."""
        rest = io.BytesIO()
        for block in self._blocks(name):
            first, *others = block.split(b"\n")
            if rest.write(first) and rest.tell() > _LONGEST_LINE.get(name, _BLOCK):
                raise UnreadableBundle(f"Its {name} has a longer line than any real one does.")
            if others:
                yield rest.getvalue()
                rest = io.BytesIO()
                rest.write(others.pop())
                yield from others
        if rest.tell():
            yield rest.getvalue()

    def digest(self, name: str) -> layout.FileDigest | None:
        if name not in self.digests:
            for _ in self._blocks(name):
                pass
        return self.digests.get(name)

    def _blocks(self, name: str) -> Iterator[bytes]:
        if (member := self._members.get(name)) is None:
            return
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableBundle(
                "It uses an unusual compression. Unzip it, and zip it the usual way."
            )
        digest = hashlib.sha256()
        with _explained(), self._zip.open(member) as file:
            while block := file.read(_BLOCK):
                digest.update(block)
                self._read += len(block)
                self.progress(min(self._read / self.size, 1))
                yield block
        self.digests[name] = layout.FileDigest(size=member.file_size, sha256=digest.hexdigest())


def _locate(entries: list[zipfile.ZipInfo]) -> tuple[dict[str, zipfile.ZipInfo], list[str]]:
    """The bundle's own files, in whatever folder encloses them, and the names of any others."""
    paths = [(entry.filename.replace("\\", "/").split("/"), entry) for entry in entries]
    files = [
        (path, entry)
        for path, entry in paths
        if path[-1] and not path[-1].startswith("._") and set(path).isdisjoint(_CLUTTER)
    ]
    folders = {tuple(path[:-1]) for path, _ in files if path[-1] == layout.HEADERS}
    if len(folders) != 1:
        found = "several bundles. Zip one at a time" if folders else f"no {layout.HEADERS}"
        raise UnreadableBundle(f"It is not one Counterfoil bundle: it holds {found}.")
    known = {layout.MANIFEST, layout.SIGNATURE, *layout.EVIDENCE, *layout.REPORTS}
    members, extra_files = dict[str, zipfile.ZipInfo](), []
    for path, entry in files:
        if tuple(path[:-1]) not in folders or path[-1] not in known:
            extra_files.append(reveal(entry.filename))
        elif members.setdefault(path[-1], entry) is not entry:
            raise UnreadableBundle(
                f"It holds {path[-1]} twice, so readers could see different ones."
            )
    return members, extra_files


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except IsADirectoryError:
        why = "It is a folder. Give the zip, or zip this folder again."
    except (FileNotFoundError, PermissionError) as error:
        why = f"It cannot be opened: {error.strerror}."
    except NotImplementedError:
        why = "It is damaged, or uses features of zip that no bundle does."
    except RuntimeError:
        why = "It has a password. Unzip it, and zip it again without one."
    except _BROKEN:
        why = "It is damaged, cut short or not a zip. Get a new copy."
    else:
        return
    raise UnreadableBundle(why) from None
