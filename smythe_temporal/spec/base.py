"""The pydantic bases and field types that the other models share."""

import hashlib
import inspect
import re
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import CoreSchema, to_json


class Model(BaseModel):
    """A misspelt key is an error, never ignored.

    Stored models leave their defaults out, so a default is part of the stored format.
    """

    # Deferred, so that a command pays only for the models that it uses.
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    always_hashed: ClassVar[frozenset[str]] = frozenset()
    """The fields whose defaults are part of digests that 0.1.1 stored. Never add to it."""

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        """Describes fields by their docstrings. Pydantic's own option reads them at each import."""
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for owner in cls.__mro__[: cls.__mro__.index(Model)]:
            for name, text in _field_docstrings(owner).items():
                properties.get(name, {}).setdefault("description", text)
        return schema


class Frozen(Model):
    """A `Model` that cannot be changed, and so can be hashed."""

    model_config = ConfigDict(frozen=True)


class View(Model):
    """Read by clients that may be older than the worker, so unknown keys are let through."""

    model_config = ConfigDict(extra="ignore")


@cache
def _field_docstrings(model: type) -> dict[str, str]:
    from docstring_parser import parse_from_object

    fields = parse_from_object(model).params
    return {each.arg_name: inspect.cleandoc(each.description or "") for each in fields}


def respell(word: Any) -> Any:
    """`Fork-Join` and `fork join` both mean `fork_join`."""
    return re.sub(r"[\s-]+", "_", word.strip().lower()) if isinstance(word, str) else word


def _as_list(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str | int) else value


def _without_dollar_sign(value: Any) -> Any:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def digest(*values: Any) -> str:
    """A hash that votes and trust are stored under, so a new field with a default leaves it be."""
    return hashlib.sha256(to_json(_hashed(values))).hexdigest()


def _hashed(value: Any) -> Any:
    if isinstance(value, Model):
        changed = value.model_dump(exclude_defaults=True).keys() | value.always_hashed
        return {key: _hashed(item) for key, item in value if key in changed}
    if isinstance(value, dict):
        return {key: _hashed(item) for key, item in value.items()}
    return [_hashed(item) for item in value] if isinstance(value, list | tuple) else value


AnySpelling = BeforeValidator(respell)
Names = Annotated[list[str], BeforeValidator(_as_list)]
Usd = Annotated[Decimal, Field(ge=0, le=10**9), BeforeValidator(_without_dollar_sign)]
Money = Annotated[Decimal, PlainSerializer(float, when_used="json")]


def _budget(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate("none" if respell(value) == "none" else value)
    except ValidationError:
        raise ValueError("must be US dollars from 0 to 1,000,000,000, or `none`") from None


Budget = Annotated[Usd | Literal["none"], WrapValidator(_budget)]
"""US dollars, or "none" for no cap. Null means that it is not set here."""
Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86400)]


def dollars(usd: Decimal | float) -> str:
    """Cents, or four places where cents would hide the amount."""
    return f"${usd:,.4f}" if 0 < usd < 1 and round(usd, 2) != usd else f"${usd:,.2f}"


def counted(number: int, noun: str) -> str:
    """The number with its noun, as in `1 gap` and `1,200 gaps`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
