"""Fits a user's JSON Schema to what providers can enforce. The engine checks the reply itself."""

import json
from collections.abc import Iterator
from typing import Any

from smythe_temporal.spec.provider import ModelRequest
from smythe_temporal.spec.schemas import unfenced

Schema = dict[str, Any]

_WRAPPER = "json_value"
_DEFINITIONS = ("$defs", "definitions")
_MOST_PARTS = 500
_DROPPED = {"$schema", "$id", "$comment", "title", "additionalProperties", *_DEFINITIONS}
_KEPT = {"type", "enum", "const", "required"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
_TOLD = {
    *("description", "default", "examples", "format", "pattern", "minLength", "maxLength"),
    *("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    *("discriminator", "deprecated", *_BOUNDS),
}


class _Unenforceable(Exception):
    pass


def system_with_schema(request: ModelRequest) -> str:
    """For a schema that the provider would not show to the model."""
    schema = json.dumps(request.output_schema, ensure_ascii=False, separators=(",", ":"))
    demand = f"Give your final answer as JSON alone, valid under this JSON Schema: {schema}"
    return f"{request.system}\n\n{demand}".lstrip()


def closed(schema: Schema, *, bounds: bool = True) -> Schema | None:
    """The schema in the small dialect of constrained decoding, with an object at its root.

    None if that would lose replies that the user wants, as it would for a free-form map.
    `bounds` says whether the provider takes limits on numbers and on the length of lists.
    """
    try:
        narrowed = _Narrower(schema, _KEPT | _BOUNDS if bounds else _KEPT).narrow(schema)
    except (_Unenforceable, RecursionError):
        return None
    return narrowed if narrowed.get("type") == "object" else _wrap(narrowed)


def optional_properties(schema: Schema) -> int:
    """How many a `closed` schema has."""
    return sum(
        len(part.get("properties", ())) - len(part.get("required", ())) for part in _parts(schema)
    )


def unwrap(text: str, schema: Schema) -> str:
    """The reply without a code fence, and without the object that `closed` put around it."""
    text = unfenced(text)
    if _WRAPPER in schema.get("properties", ()) or f'"{_WRAPPER}"' not in text.lstrip()[:100]:
        return text
    try:
        value = json.loads(text)
    except ValueError:
        return text
    wrapped = isinstance(value, dict) and value.keys() == {_WRAPPER}
    return json.dumps(value[_WRAPPER], ensure_ascii=False) if wrapped else text


def resolve(root: Schema, reference: str) -> Any:
    """The part of a schema that a local `$ref` points to, or None."""
    start, *path = reference.split("/")
    part: Any = root if start == "#" else None
    for name in path:
        name = name.replace("~1", "/").replace("~0", "~")
        part = part.get(name) if isinstance(part, dict) else None
    return part


class _Narrower:
    def __init__(self, root: Schema, kept: set[str]) -> None:
        self._root = root
        self._kept = kept
        self._parts = 0

    def narrow(self, part: Any) -> Schema:
        # References are written out, so this also stops a schema that contains itself.
        self._parts += 1
        if self._parts > _MOST_PARTS or not isinstance(part, dict):
            raise _Unenforceable
        if "$ref" in part:
            return self.narrow(self._written_out(part))
        narrowed = {key: part[key] for key in part if key in self._kept} | self._children(part)
        unknown = part.keys() - narrowed.keys() - _DROPPED - _TOLD - {"oneOf"}
        if unknown or not narrowed.keys() & {"type", "enum", "const", "anyOf"}:
            raise _Unenforceable
        return _typed(narrowed) | _description(part, _TOLD - self._kept)

    def _written_out(self, part: Schema) -> Schema:
        target = resolve(self._root, part["$ref"])
        if not isinstance(target, dict):
            raise _Unenforceable
        return target | {key: part[key] for key in part if key != "$ref"}

    def _children(self, part: Schema) -> Schema:
        types = part["type"] if isinstance(part.get("type"), list) else [part.get("type")]
        children: Schema = {}
        if choices := part.get("anyOf") or part.get("oneOf"):
            children["anyOf"] = [self.narrow(choice) for choice in choices]
        if "array" in types:
            children["items"] = self.narrow(part.get("items"))
        if "object" in types:
            children |= {"properties": self._properties(part), "additionalProperties": False}
        return children

    def _properties(self, part: Schema) -> Schema:
        properties = part.get("properties", {})
        undeclared = set(part.get("required", ())) - properties.keys()
        if not properties or undeclared or part.get("additionalProperties", False) is not False:
            raise _Unenforceable
        return {name: self.narrow(child) for name, child in properties.items()}


def _typed(part: Schema) -> Schema:
    """OpenAI wants a type even beside a list of values."""
    if "type" in part or "anyOf" in part:
        return part
    if all(isinstance(value, str) for value in part.get("enum", [part.get("const")])):
        return part | {"type": "string"}
    raise _Unenforceable


def _description(part: Schema, told: set[str]) -> Schema:
    """Limits that decoding does not enforce still reach the model, as words."""
    limits = {key: part[key] for key in part if key in told and key != "description"}
    words = f"{part.get('description', '')} {json.dumps(limits) if limits else ''}".strip()
    return {"description": words} if words else {}


def _wrap(schema: Schema) -> Schema:
    return {
        "type": "object",
        "properties": {_WRAPPER: schema},
        "required": [_WRAPPER],
        "additionalProperties": False,
    }


def _parts(schema: Schema) -> Iterator[Schema]:
    yield schema
    items = [schema["items"]] if "items" in schema else []
    for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        yield from _parts(child)
