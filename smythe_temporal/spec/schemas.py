"""JSON Schemas for replies. `jsonschema` is imported on use: most runs have no schema."""

import json
import re
from typing import Any

_FENCE = re.compile(r"```(?:json)?[ \t]*\n(.*)\n[ \t]*```", re.DOTALL | re.IGNORECASE)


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


def violation(value: Any, schema: dict[str, Any]) -> str | None:
    """How the value fails the schema, or None."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # An empty registry, so that no schema can make the worker fetch a URL.
    error = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    return f"{error.message[-300:]} (at {error.json_path})" if error else None
