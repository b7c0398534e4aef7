"""Imports a framework, and wraps its methods where it has no hook that every call goes through.

A wrapper must not change the method's behaviour for code that does not use Counterfoil.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Wrapper = Callable[..., Any]
"""Called with the original method, and then with that method's own arguments."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Put this round a framework's imports, so that a failure says what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"counterfoil.frameworks.{extra.replace('-', '_')} needs a library that is missing or "
            f"too old ({error}). Install Counterfoil's extra [{extra}], as in: "
            f"pip install './sdk[{extra}]'",
            name=error.name,
        ) from error


def wraps_method(owner: Any, name: str) -> Callable[[Wrapper], Wrapper]:
    """Decorate a wrapper for one class's method."""

    def install(wrapper: Wrapper) -> Wrapper:
        original = getattr(owner, name)

        def method(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        async def async_method(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(original, *args, **kwargs)

        # Frameworks look at whether a method is async, and at its signature.
        chosen = async_method if inspect.iscoroutinefunction(original) else method
        setattr(owner, name, functools.wraps(original)(chosen))
        return wrapper

    return install


def wraps_overrides(base: Any, name: str) -> Callable[[Wrapper], Wrapper]:
    """Decorate a wrapper for a method of every subclass, including those defined later."""

    def install(wrapper: Wrapper) -> Wrapper:
        def wrap_own(kind: type) -> None:
            if inspect.isfunction(vars(kind).get(name)):
                wraps_method(kind, name)(wrapper)

        for_subclasses(base, wrap_own)
        return wrapper

    return install


def for_subclasses(base: Any, change: Callable[[type], None]) -> None:
    """Change every subclass, including those defined later."""
    earlier = vars(base).get("__init_subclass__")

    def __init_subclass__(kind: type, /, **options: Any) -> None:
        if earlier:
            earlier.__func__(kind, **options)
        else:
            super(base, kind).__init_subclass__(**options)
        change(kind)

    base.__init_subclass__ = classmethod(__init_subclass__)
    for kind in _subclasses(base):
        change(kind)


def _subclasses(base: type) -> set[type]:
    children: list[type] = type.__subclasses__(base)
    return {kind for child in children for kind in (child, *_subclasses(child))}
