"""The kinds of user-defined class whose instances can be stored."""

import dataclasses
import sys
from enum import Enum, StrEnum


class Kind(StrEnum):
    """Each value is also the tag in the stored form."""

    ENUM = "enum"
    NAMEDTUPLE = "namedtuple"
    DATACLASS = "dataclass"
    MODEL = "model"


def kind_of(cls: type) -> Kind | None:
    if issubclass(cls, Enum):
        return Kind.ENUM
    if issubclass(cls, tuple):
        return Kind.NAMEDTUPLE if hasattr(cls, "_fields") and hasattr(cls, "_make") else None
    # No model can exist unless someone else has imported pydantic.
    if issubclass(cls, getattr(sys.modules.get("pydantic.main"), "BaseModel", ())):
        return Kind.MODEL
    return Kind.DATACLASS if dataclasses.is_dataclass(cls) else None
