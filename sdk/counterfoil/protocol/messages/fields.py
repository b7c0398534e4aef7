"""The base of every message, and the types of field that several have."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Literal, TypeVar
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from counterfoil._options import MAX_SECONDS, NAME_PATTERN

M = TypeVar("M", bound=type[BaseModel])


def _check_name(name: str) -> str:
    if not NAME_PATTERN.fullmatch(name):
        raise ValueError("use up to 100 letters, digits, dots, dashes or underscores")
    return name


def published_as(name: str) -> Callable[[M], M]:
    """Give a model the name that it has in the OpenAPI document, where names never change."""

    def rename(model: M) -> M:
        model.__name__ = model.__qualname__ = name
        return model

    return rename


_ADDRESS = r"^(0|[1-9][0-9]{0,9})/[A-Za-z0-9.-]{1,100}/(0|[1-9][0-9]{0,9})"
Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_check_name)]
Id = Annotated[UUID, Field(strict=False)]
CallAddress = Annotated[str, Field(pattern=rf"{_ADDRESS}$")]
Address = Annotated[str, Field(pattern=rf"{_ADDRESS}(\+[\w.-]{{1,120}})?$")]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS, strict=False)]
PositiveSeconds = Annotated[float, Field(gt=0, le=MAX_SECONDS, strict=False)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Amount = Annotated[int, Field(ge=1, le=10**15)]
Money = Annotated[Decimal, Field(ge=0, le=10**9, strict=False)]
Tokens = Annotated[int, Field(ge=0, le=10**12)]
Text = Annotated[str, Field(max_length=40_000)]
Ticket = Annotated[str, Field(max_length=2000)]
Encoding = Literal["json", "stored"]


class WireMessage(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)
