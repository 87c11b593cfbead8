"""Fits a user's JSON Schema to what providers can enforce. The engine checks the reply itself."""

import json
import re
from collections.abc import Iterator
from typing import Any

from smythe_temporal.spec.provider import ModelRequest
from smythe_temporal.spec.schemas import unfenced

Schema = dict[str, Any]

_WRAPPER = "json_value"
_DEFINITIONS = ("$defs", "definitions")
_MOST_PARTS = 500
_DEEPEST_AT_ROOT = 4
_INTO_A_COMBINER = re.compile(r'("\$ref": "#/)(?=(?:all|any|one)Of/)')
_DROPPED = {"$schema", "$id", "$comment", "title", "additionalProperties", *_DEFINITIONS}
_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_ROOT = {*_COMBINERS, "$ref", "enum", "const", "not"}
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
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


def unions(schema: Schema) -> int:
    """How many parts of a `closed` schema allow more than one type, as a nullable field does."""
    return sum("anyOf" in part or isinstance(part.get("type"), list) for part in _parts(schema))


def object_at_root(schema: Schema) -> Schema:
    """Returns a tool's schema with a plain object at its root, since providers refuse any other.

    It allows all that the original does. The tool checks its own arguments.
    """
    if schema.get("type") == "object" and not schema.keys() & _NOT_AT_ROOT:
        return schema
    flat = _flattened(schema, schema, depth=0)
    if not _INTO_A_COMBINER.search(json.dumps(flat)):
        return flat
    # References into the parts that are gone from the root must still lead somewhere.
    gone = {key: schema[key] for key in _COMBINERS if key in schema}
    kept = flat | {"$defs": flat.get("$defs", {}) | {"root": gone}}
    return dict(json.loads(_INTO_A_COMBINER.sub(r"\1$defs/root/", json.dumps(kept))))


def _flattened(root: Schema, part: Any, depth: int) -> Schema:
    if not isinstance(part, dict) or depth > _DEEPEST_AT_ROOT:
        return {"type": "object", "properties": {}, "required": []}
    target = [resolve(root, part["$ref"])] if "$ref" in part else []
    every = [_flattened(root, each, depth + 1) for each in (*target, *part.get("allOf", ()))]
    choices = (*part.get("anyOf", ()), *part.get("oneOf", ()))
    some = [_flattened(root, each, depth + 1) for each in choices]
    flat = {key: part[key] for key in part if key not in _NOT_AT_ROOT}
    flat |= {"type": "object", "properties": {}, "required": []}
    for each in (part, *every):
        flat = _with_members(flat, each)
    if not some:
        return flat
    variants: dict[str, list[Any]] = {}
    for name, child in (item for each in some for item in each["properties"].items()):
        if child not in variants.setdefault(name, []):
            variants[name].append(child)
    either = {name: v[0] if len(v) == 1 else {"anyOf": v} for name, v in variants.items()}
    always = [name for name in some[0]["required"] if all(name in x["required"] for x in some)]
    flat = _with_members(flat, {"properties": either, "required": always})
    if all(set(each["required"]) <= set(always) for each in some):
        return flat
    sets = " or ".join(json.dumps(each["required"]) for each in some)
    return flat | {"description": f"{flat.get('description', '')} Give at least {sets}.".lstrip()}


def _with_members(part: Schema, other: Schema) -> Schema:
    """`part`, with the properties and the requirements of `other` too."""
    properties = dict(part.get("properties", {}))
    for name, child in other.get("properties", {}).items():
        both = isinstance(child, dict) and isinstance(properties.get(name), dict)
        properties[name] = properties[name] | child if both else child
    required = list(dict.fromkeys([*part.get("required", ()), *other.get("required", ())]))
    return part | {"properties": properties, "required": required}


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
        part = self._one_kind_each(part)
        narrowed = {key: part[key] for key in part if key in self._kept} | self._children(part)
        unknown = part.keys() - narrowed.keys() - _DROPPED - _TOLD - {"oneOf"}
        if unknown or not narrowed.keys() & {"type", "enum", "const", "anyOf"}:
            raise _Unenforceable
        return narrowed | _description(part, _TOLD - self._kept)

    def _one_kind_each(self, part: Schema) -> Schema:
        """Providers take `anyOf` only with nothing beside it, and an enum only of one type."""
        choices = part.get("anyOf") or part.get("oneOf")
        told = {key: part[key] for key in part if key in _TOLD - _BOUNDS}
        shared = {key: part[key] for key in part if key not in (*told, "anyOf", "oneOf")}
        if choices and shared.keys() - _DROPPED:
            return told | {"anyOf": [self._both(shared, choice) for choice in choices]}
        values = part.get("enum", [part["const"]] if "const" in part else None)
        if values is None or isinstance(part.get("type"), str):
            return part
        by_type: dict[str, list[Any]] = {}
        for value in values:
            if type(value) not in _JSON_TYPES:
                raise _Unenforceable
            by_type.setdefault(_JSON_TYPES[type(value)], []).append(value)
        allowed = part.get("type", by_type)
        choices = [
            {"type": kind} if kind == "null" else {"type": kind, "enum": some}
            for kind, some in by_type.items()
            if kind in allowed or (kind == "integer" and "number" in allowed)
        ]
        return told | (choices[0] if len(choices) == 1 else {"anyOf": choices})

    def _both(self, shared: Schema, choice: Any) -> Schema:
        if not isinstance(choice, dict):
            raise _Unenforceable
        choice = self._written_out(choice) if "$ref" in choice else choice
        both: Schema = shared | choice
        if "object" in _types(both):
            members = _with_members(shared, choice)
            return both | {key: members[key] for key in ("properties", "required")}
        foreign = {"properties", "required"} | (set() if "array" in _types(both) else {"items"})
        return {key: both[key] for key in both if key not in foreign}

    def _written_out(self, part: Schema) -> Schema:
        target = resolve(self._root, part["$ref"])
        if not isinstance(target, dict):
            raise _Unenforceable
        return target | {key: part[key] for key in part if key != "$ref"}

    def _children(self, part: Schema) -> Schema:
        types = _types(part)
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


def _types(part: Schema) -> list[Any]:
    return part["type"] if isinstance(part.get("type"), list) else [part.get("type")]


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
