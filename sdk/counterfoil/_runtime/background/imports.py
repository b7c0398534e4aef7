"""Runs a function on a module once it is imported, so that we need not import it ourselves."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, Callable[[Any], None]] = {}


def when_imported(name: str, function: Callable[[Any], None]) -> None:
    if sys.modules.get(name):
        function(
            importlib.import_module(name)
        )  # This waits if another thread is still importing it.
        return
    _waiting[name] = function
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Lets the other finders find the module, and adds one step to its loader."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None, /) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        after = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        later = [each for each in after if hasattr(each, "find_spec")]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_tell(module: ModuleType) -> None:
            execute(module)
            if function := _waiting.pop(module.__name__, None):
                function(module)

        spec.loader.exec_module = execute_and_tell  # type: ignore[method-assign]
        return spec
