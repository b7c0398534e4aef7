"""Wraps methods of a framework's classes, where it offers no hook that every call passes.

A wrapper must leave the method as it was for code that has nothing to do with Counterfoil.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Wrapper = Callable[..., Any]
"""Called with the original method, and then with that method's own arguments."""


def wraps_method(owner: Any, name: str) -> Callable[[Wrapper], Wrapper]:
    """Decorates a wrapper for one class's method."""

    def install(wrapper: Wrapper) -> Wrapper:
        _wrap(owner, name, wrapper)
        return wrapper

    return install


def wraps_overrides(base: Any, name: str) -> Callable[[Wrapper], Wrapper]:
    """Decorates a wrapper for a method of every subclass, including those defined later."""

    def install(wrapper: Wrapper) -> Wrapper:
        def wrap_own(kind: type) -> None:
            if inspect.isfunction(vars(kind).get(name)):
                _wrap(kind, name, wrapper)

        earlier = vars(base).get("__init_subclass__")

        def __init_subclass__(kind: type, /, **options: Any) -> None:
            if earlier:
                earlier.__func__(kind, **options)
            else:
                super(base, kind).__init_subclass__(**options)
            wrap_own(kind)

        base.__init_subclass__ = classmethod(__init_subclass__)
        for kind in _subclasses(base):
            wrap_own(kind)
        return wrapper

    return install


def _subclasses(base: type) -> set[type]:
    children: list[type] = type.__subclasses__(base)
    return {kind for child in children for kind in (child, *_subclasses(child))}


def _wrap(owner: type, name: str, wrapper: Wrapper) -> None:
    original = getattr(owner, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    async def async_method(*args: Any, **kwargs: Any) -> Any:
        return await wrapper(original, *args, **kwargs)

    # Frameworks look at whether a method is async, and at its signature.
    chosen = async_method if inspect.iscoroutinefunction(original) else method
    setattr(owner, name, functools.wraps(original)(chosen))
