"""JSON Schemas for replies. `jsonschema` is imported on use: most runs have no schema."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ValidatorFunctionWrapHandler, WrapValidator

from smythe_temporal.spec.errors import BadInput, did_you_mean

Path = tuple[str | int | None, ...]
"""A name, then the keys and indices that lead into its value. None stands for any item."""

_FENCE = re.compile(r"```(?:json)?[ \t]*\n(.*)\n[ \t]*```", re.DOTALL | re.IGNORECASE)


class ModelSchema(dict[str, Any]):
    """The JSON Schema of a pydantic model. Only the process that made it knows the class."""

    model: type[BaseModel]


def _from_a_model(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(given, type) and issubclass(given, BaseModel):
        schema = ModelSchema(given.model_json_schema())
        schema.model = given
        return schema
    return given if isinstance(given, ModelSchema) else validate(given)


OutputSchema = Annotated[dict[str, Any], WrapValidator(_from_a_model)]
"""A JSON Schema, or in Python a pydantic model."""


def schema_mistake(schema: dict[str, Any]) -> str | None:
    """Why this is no usable JSON Schema, or None."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"{error.message} (at {error.json_path})."
    if re.search(r'"\$ref": "(?!#)', json.dumps(schema)):
        return "a `$ref` must point inside the schema, starting with #."
    return None


def parse_json(text: str) -> Any:
    """The JSON in a reply, which models often wrap in a code fence. Raises `ValueError`."""
    fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCE.search(text)
    try:
        return json.loads(fenced[1] if fenced else text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def unfenced(text: str) -> str:
    """A text that is one code fence from end to end, without it."""
    found = re.fullmatch(r"(?is)```(?:json[c5]?)?(.*)```", text.strip())
    return found[1].strip() if found else text


def json_or_text(text: str) -> Any:
    """The value of a text that is JSON from end to end, and else the text."""
    try:
        return json.loads(unfenced(text), parse_constant=int)  # which refuses NaN
    except (ValueError, RecursionError):
        return text


def violation(value: Any, schema: dict[str, Any]) -> str | None:
    """How the value fails the schema, or None."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # An empty registry, so that no schema can make the worker fetch a URL.
    error = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    return f"{error.message[-300:]} (at {error.json_path})" if error else None


def json_type(value: Any) -> str:
    """JSON's name for the type of a value, or else Python's."""
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
    return {**names, dict: "object", type(None): "null"}.get(type(value), type(value).__name__)


def schemas_at(schema: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    """The schemas of which the field at `path` fits one. `{}` is one that allows anything.

    Raises `BadInput` if `schema`, which is that of the path's first name, has no such field.
    """
    found = list(_alternatives(schema, schema))
    for depth, key in enumerate(path[1:], 1):
        inner = [x for each in found if (x := _schema_under(each, key)) is not None]
        if not inner:
            fields = [name for each in found for name in each.get("properties", {})]
            known = f" Its fields are: {', '.join(fields[:20])}." if fields else ""
            raise BadInput(
                f"By its `output_schema`, {_dotted(path[:depth])} has no "
                f"{'items' if key is None else f'field {key!r}'}."
                + (did_you_mean(str(key), fields) or known)
            )
        found = [each for outer in inner for each in _alternatives(outer, schema)]
    return found


def misfit(path: Path, literals: Sequence[Any], schemas: Sequence[dict[str, Any]]) -> str | None:
    """Why a field that fits one of the schemas cannot be compared with these literals, or None."""
    types = {"number" if each == "integer" else each for x in schemas for each in _types(x)}
    choices = [each.get("enum", [each.get("const")]) for each in schemas if _is_listed(each)]
    options = [option for each in choices for option in each if option is not None]
    for literal in literals:
        if all(map(_types, schemas)) and json_type(literal) not in types:
            kinds = " or ".join(sorted(types))
            return f"{_dotted(path)} is of type {kinds}, and is used as {json_type(literal)}."
        if isinstance(literal, str) and len(choices) == len(schemas) and literal not in options:
            listed = f" It is one of: {', '.join(map(str, options[:20]))}."
            hint = did_you_mean(literal, map(str, options)) or listed
            return f"By its `output_schema`, {_dotted(path)} is never {literal!r}.{hint}"
    return None


def _alternatives(schema: Any, root: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict) or depth > 4 or "allOf" in schema or "if" in schema:
        yield {}
    elif isinstance(schema.get("$ref"), str):
        target: Any = root
        for key in schema["$ref"].split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        yield from _alternatives(target, root, depth + 1)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        yield from [schema] if "properties" in schema else []
        yield from (each for x in options for each in _alternatives(x, root, depth + 1))
    else:
        yield schema


def _schema_under(schema: dict[str, Any], key: str | int | None) -> Any:
    """An object that lists its properties is taken to have no others, unless it says so."""
    types, fields = _types(schema), schema.get("properties", {})
    if not isinstance(key, str) and "array" in types:
        return {} if "prefixItems" in schema else schema.get("items", {})
    if types and "object" not in types:
        return None
    if str(key) in fields:
        return fields[str(key)]
    others = schema.get("additionalProperties", not fields) is not False
    is_open = others or "patternProperties" in schema or key in schema.get("required", ())
    return {} if is_open or key is None else None


def _types(schema: dict[str, Any]) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _is_listed(schema: dict[str, Any]) -> bool:
    return "enum" in schema or "const" in schema or _types(schema) == ["null"]


def _dotted(path: Path) -> str:
    return ".".join("*" if key is None else str(key) for key in path)
