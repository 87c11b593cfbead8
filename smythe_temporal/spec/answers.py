"""The values that people give in answer to a question."""

import json
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_jsonable_python

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.schemas import violation

MAX_ANSWER_BYTES = 100_000
MAX_DEPTH = 32
"""History holds an answer inside other models, and cannot be read back beyond some depth."""
ANY_TEXT = {"type": "string"}
_TYPES = {
    "string": "a text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
}


def misfit(value: Any, schema: dict[str, Any] | None) -> str | None:
    """Why this value is no answer to a question with this schema, or None."""
    if _is_deeper(value, MAX_DEPTH):
        return f"The answer is nested over {MAX_DEPTH} levels deep. Give a flatter one."
    try:
        size = len(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError):
        return "The answer is not JSON. Give finite numbers and valid Unicode."
    if size > MAX_ANSWER_BYTES:
        return f"The answer is over {MAX_ANSWER_BYTES // 1000} kB. Give a shorter one."
    if schema is None and isinstance(value, str) and not value.strip():
        return "The answer is blank. Give a text."
    try:
        wrong = violation(value, ANY_TEXT if schema is None else schema)
    except Exception as error:  # such as a `$ref` to nowhere, which must not wedge the run
        return f"The question's schema cannot be applied ({error!r:.100}). Reject, and mend it."
    return wrong and f"The answer does not fit: {wrong}. Give {described(schema or ANY_TEXT)}."


def from_typed(text: str, schema: dict[str, Any] | None) -> Any:
    """The value that a person means by this text: the JSON that it spells, or else itself.

    So `0042` and `42` are both texts where the schema takes only a string.
    """
    text = text.strip()
    try:
        value = from_json(text.encode(), allow_inf_nan=False)
    except ValueError:
        return text
    return text if misfit(value, schema) and not misfit(text, schema) else value


def as_json_value(value: Any) -> Any:
    """A Python value, such as a date or a pydantic model, as JSON would hold it."""
    try:
        return to_jsonable_python(value)
    except (PydanticSerializationError, ValueError) as error:
        raise BadInput(f"{error}. Give a value that JSON can hold.") from None


def as_text(value: Any) -> str:
    """A value for people to read: a text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def described(schema: dict[str, Any]) -> str:
    """Words what a schema takes, such as `a number`."""
    rules = {key: rule for key, rule in schema.items() if key not in ("title", "description")}
    if "enum" in rules:
        return f"one of {', '.join(map(as_text, rules['enum']))}"
    if plain := _TYPES.get(str(rules.get("type"))):
        limits = [f"{key} {as_text(rule)}" for key, rule in rules.items() if key != "type"]
        return f"{plain} ({', '.join(limits)})" if limits else plain
    return f"JSON that fits {as_text(rules)}"


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return not depth or any(_is_deeper(each, depth - 1) for each in inside)
