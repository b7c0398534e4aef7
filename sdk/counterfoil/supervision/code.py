"""Lets each child import the agents' modules for itself, and still run the same code as the rest.

The first child keeps the compiled code of every Python module that it imports, and gives it to the
supervisor. Later children run that code instead of reading the files again. So a deploy that
changes the files does not reach a running worker, even when one of its children is replaced.
"""

import json
import marshal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

from counterfoil._definitions.base import Definition
from counterfoil._definitions.decorators import agents, tools


class DefinitionSummary:
    """What the supervisor knows of an agent or a tool. It holds none of the user's objects."""

    def __init__(self, definition: Definition[..., Any]) -> None:
        self.kind, self.name = definition.kind, str(definition.name)
        self.version, self.__module__ = definition.version, definition.__module__
        self.origin = definition.origin
        self.state_version = int(getattr(definition, "state_version", 0))
        self._document = json.dumps(definition.document())

    def document(self) -> dict[str, Any]:
        return cast(dict[str, Any], json.loads(self._document))


@dataclass(frozen=True)
class _Module:
    path: str
    package_path: list[str] | None
    compiled: bytes


@dataclass
class ImportedCode:
    """What one child imported."""

    agents: dict[str, DefinitionSummary] = field(default_factory=dict)
    tools: dict[str, DefinitionSummary] = field(default_factory=dict)
    modules: dict[str, _Module] = field(default_factory=dict)
    """The compiled modules. Only the first child sends these."""
    files: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The size and time of each module that cannot be kept, such as a C extension."""

    def difference_from(self, first: "ImportedCode") -> str | None:
        """Why a child with this code cannot stand in for the first, if it cannot."""
        for path, stamp in self.files.items():
            if first.files.get(path, stamp) != stamp:
                return f"{path} has changed"
        names = self.agents.keys() ^ first.agents.keys()
        names |= self.tools.keys() ^ first.tools.keys()
        return f"only some of its processes define {min(names)}" if names else None

    def redefined_since(self, first: "ImportedCode") -> list[DefinitionSummary]:
        """The same code can define a tool differently, as when a default is today's date."""
        pairs = (self.agents, first.agents), (self.tools, first.tools)
        return [
            summary
            for own, theirs in pairs
            for name, summary in own.items()
            if summary.version != theirs[name].version
        ]


def load(import_apps: Callable[[], None], first: ImportedCode | None) -> ImportedCode:
    """Import the modules in a new child. `first` is what the first child imported, or None."""
    finder, before = _Finder(dict(first.modules) if first else {}), set(sys.modules)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        import_apps()
    finally:
        sys.meta_path.remove(finder)
    code = ImportedCode(
        agents={str(name): DefinitionSummary(agent) for name, agent in agents.items()},
        tools={str(name): DefinitionSummary(tool) for name, tool in tools.items()},
        modules={} if first else dict(finder.modules),
    )
    for name in sys.modules.keys() - before - finder.modules.keys():
        # Asking a lazy module for its file would make it load.
        module = sys.modules.get(name)
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(path, str) and Path(path).is_file():
            status = Path(path).stat()
            code.files[path] = status.st_size, status.st_mtime_ns
    finder.close()
    return code


class _Finder:
    """Serves the modules that are kept, and keeps any other that is read from a source file."""

    def __init__(self, modules: dict[str, _Module]) -> None:
        self.modules, self.is_open = modules, True

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if kept := self.modules.get(name):
            folders = kept.package_path and list(kept.package_path)
            loader = _Loader(name, kept.path, folders, self)
            return spec_from_file_location(
                name, kept.path, loader=loader, submodule_search_locations=folders
            )
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.origin, spec.submodule_search_locations, self)
        return spec

    def close(self) -> None:
        """Free the compiled code. Each module refers to its loader, and so keeps this object."""
        self.modules, self.is_open = {}, False


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folders: list[str] | None, finder: _Finder) -> None:
        super().__init__(name, path)
        self._folders, self._finder = folders and list(folders), finder

    def get_code(self, fullname: str) -> CodeType | None:
        if kept := self._finder.modules.get(fullname):
            return cast(CodeType, marshal.loads(kept.compiled))
        code = super().get_code(fullname)
        if self._finder.is_open:
            self._finder.modules[fullname] = _Module(self.path, self._folders, marshal.dumps(code))
        return code
