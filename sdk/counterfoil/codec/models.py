"""What the codec knows about pydantic, which it reaches only through `sys.modules`."""

import json
import sys
from collections import deque
from copy import deepcopy
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from counterfoil.codec import attributes
from counterfoil.codec.faults import CodecFault


def origin(cls: Any) -> Any:
    """`Page` for `Page[Order]`, and any other model itself."""
    return cls.__pydantic_generic_metadata__["origin"] or cls


def parametrised(cls: Any, name: str) -> Any:
    """`Page[Order]` if this process has made it. Otherwise `Page`, whose instances are equal."""
    pending = list(cls.__subclasses__())
    while pending:
        if origin(candidate := pending.pop()) is cls:
            if candidate.__name__ == name:
                return candidate
            pending += candidate.__subclasses__()
    return cls


def to_json(cls: Any, name: str, value: object) -> object | None:
    """A field in pydantic's JSON form, or None unless that reads back as an equal value."""
    try:
        [form] = json.loads(_adapter(cls, name).dump_json([value], round_trip=True, warnings=False))
        form = _sort_sets(value, form)
        return form if from_json(cls, name, form) == value else None
    except Exception:
        return None


def from_json(cls: Any, name: str, form: object) -> Any:
    annotation = cls.model_fields[name].annotation
    if isinstance(annotation, TypeVar) or getattr(annotation, "__parameters__", None):
        raise CodecFault(
            f"the type of this field depends on the parameters of {cls.__name__}",
            "Name the parametrised class at the top level of a module.",
        ).at_field(name)
    return _adapter(cls, name).validate_json(json.dumps([form]))[0]


def construct(
    cls: Any,
    fields: dict[str, Any],
    extra: dict[str, Any],
    given: set[str],
    *,
    private_stored: bool,
) -> Any:
    """An instance with exactly these fields. They were validated once and are not again."""
    allows_extra = cls.model_config.get("extra") == "allow"
    if extra and not allows_extra:
        raise CodecFault(f"{cls.__name__} no longer allows extra fields", "Allow them again.")
    state: dict[str, Any] = {"__dict__": fields, "__pydantic_fields_set__": given}
    model = object.__new__(cls)
    if not cls.__pydantic_root_model__:
        state["__pydantic_extra__"] = extra if allows_extra else None
    if cls.__private_attributes__ or not cls.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_private__", None)
    if cls.__private_attributes__ and private_stored:
        state["__pydantic_private__"] = {}
    elif cls.__private_attributes__:
        # The value is older than the class's private attributes, or than our storing them, so the
        # hook must set them up. It gets a copy, so it cannot change a field twice.
        attributes.restore(model, deepcopy(state))
        model.model_post_init(None)
    attributes.restore(model, state)
    return model


def default_new_private_attributes(model: Any) -> None:
    """Give its default to each private attribute that was added since the model was stored."""
    for name, declared in type(model).__private_attributes__.items():
        if name not in (private := model.__pydantic_private__):
            known = vars(model) | private
            default = declared.get_default(call_default_factory=True, validated_data=known)
            if default is not sys.modules["pydantic_core"].PydanticUndefined:
                private[name] = default


@lru_cache(maxsize=1024)
def _adapter(cls: Any, name: str) -> Any:
    """An adapter for a list of the field's type: pydantic takes no config for some bare types."""
    field = cls.model_fields[name]
    annotation: Any = field.annotation
    if field.metadata:
        annotation = Annotated[annotation, *field.metadata]
    return sys.modules["pydantic"].TypeAdapter(list[annotation], config=cls.model_config)


def _sort_sets(value: Any, form: Any) -> Any:
    """Sort the sets in pydantic's JSON for a value. It uses hash order, which is not stable."""
    if isinstance(form, list) and isinstance(value, list | tuple | deque | set | frozenset):
        if len(form) == len(value):
            form = list(map(_sort_sets, value, form))
        return sorted(form, key=json.dumps) if isinstance(value, set | frozenset) else form
    if not isinstance(form, dict):
        return form
    if isinstance(value, dict) and len(form) == len(value):
        return dict(zip(form, map(_sort_sets, value.values(), form.values()), strict=True))
    return {name: _sort_sets(getattr(value, name, None), item) for name, item in form.items()}
