"""Stores the objects that Stripe's client returns: their data, and never the API key in them."""

import importlib
import sys
from typing import Any

from counterfoil.codec import classes

_BASE = "stripe._stripe_object"


def is_class(cls: object) -> bool:
    base = classes.lookup(f"{_BASE}:StripeObject")
    return bool(base and isinstance(cls, type) and issubclass(cls, base))


def take_apart(instance: Any) -> tuple[str, object, dict[str, Any]]:
    state = {"account": account} if (account := instance.stripe_account) else {}
    return classes.name_of(type(instance)), instance.to_dict(), state


def load_class(name: str) -> None:
    """Stripe imports each of its modules on first use, which a replay may never come to."""
    module = name.partition(":")[0]
    if module.startswith("stripe.") and "stripe" in sys.modules and module not in sys.modules:
        importlib.import_module(module)


def build(cls: Any, data: object, account: str | None = None) -> object:
    # With this in place of a key, the object refuses to make requests, as an unpickled one does.
    no_key = getattr(sys.modules[_BASE], "API_KEY_SERIALIZATION_CONSTANT", None)
    mode = "V2" if cls.__module__.startswith("stripe.v2.") else "V1"
    return cls.construct_from(data, no_key, stripe_account=account, api_mode=mode)
