"""Makes up a value that fits a JSON Schema, for the offline provider."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from smythe_temporal.providers._schema import Schema, resolve

_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "offline@example.com",
    "uri": "https://example.com/offline",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
# Past the first depth only what is required is made, so a recursive schema ends.
_FULL_DEPTH, _DEEPEST = 4, 16
_MOST_TRIES = 200


def example_of(schema: Schema, text: str) -> Any:
    """The schema's own const, examples, default or enum where it has them, and `text` in strings.

    Where nothing fits (a `pattern` with no example), the nearest try is returned.
    """
    return _Maker(schema, text).make(schema, 0)


class _Maker:
    def __init__(self, root: Schema, text: str) -> None:
        self._root = root
        self._text = text
        # An empty registry, so that a `$ref` to a URL is never fetched.
        self._validator = validator_for(root, Draft202012Validator)(root, registry=Registry())

    def make(self, part: Any, depth: int) -> Any:
        value = None
        for value in islice(self._tries(part, depth), _MOST_TRIES):
            if self._fits(value, part):
                break
        return value

    def _fits(self, value: Any, part: Any) -> bool:
        return self._validator.evolve(schema=part).is_valid(value)

    def _tries(self, part: Any, depth: int) -> Iterator[Any]:
        if depth > _DEEPEST:
            return
        part = self._flattened(part)
        yield from (part[key] for key in ("const",) if key in part)
        yield from part.get("examples", ())
        yield from (part[key] for key in ("default",) if key in part)
        yield from part.get("enum", ())
        choices = part.get("anyOf") or part.get("oneOf") or ()
        rest = {key: part[key] for key in part if key not in ("anyOf", "oneOf")}
        if depth > _FULL_DEPTH:
            choices = sorted(choices, key=lambda choice: "$ref" in str(choice))
        for choice in choices:
            yield self.make({"allOf": [rest, choice]}, depth + 1)
        for kind in _types(part) if not choices else ():
            yield from self._of_type(kind, part, depth)

    def _flattened(self, part: Any) -> Schema:
        if not isinstance(part, dict):
            return {}
        flat = {key: part[key] for key in part if key not in ("$ref", "allOf")}
        target = [resolve(self._root, part["$ref"])] if "$ref" in part else []
        for other in map(self._flattened, (*target, *part.get("allOf", ()))):
            properties = other.get("properties", {}) | flat.get("properties", {})
            required = [*other.get("required", ()), *flat.get("required", ())]
            flat = other | flat
            if properties or required:
                flat |= {"properties": properties, "required": required}
        return flat

    def _of_type(self, kind: str, part: Schema, depth: int) -> Iterator[Any]:
        match kind:
            case "object":
                yield from self._objects(part, depth + 1)
            case "array":
                yield self._array(part, depth + 1)
            case "string":
                yield from self._strings(part)
            case "integer" | "number":
                yield from _numbers(part)
            case "boolean":
                yield from (True, False)
            case _:
                yield None

    def _objects(self, part: Schema, depth: int) -> Iterator[Schema]:
        declared, required = part.get("properties", {}), part.get("required", [])
        spare = [f"key{n}" for n in range(part.get("minProperties", 0) - len(declared))]
        fullest = [*declared, *required, *spare] if depth <= _FULL_DEPTH else [*required, *spare]
        others = part.get("additionalProperties", {})
        made = {
            name: self.make(declared.get(name, others), depth) for name in dict.fromkeys(fullest)
        }
        yield made
        yield {name: made[name] for name in made if name in required}

    def _array(self, part: Schema, depth: int) -> list[Any]:
        values = [self.make(item, depth) for item in part.get("prefixItems", ())]
        item = part.get("items", part.get("contains", {}))
        usual = 1 if depth <= _FULL_DEPTH and item is not False else 0
        length = min(max(part.get("minItems", 0), usual), part.get("maxItems", math.inf))
        missing = int(length) - len(values)
        if missing <= 0:
            return values
        if not part.get("uniqueItems"):
            return values + [self.make(item, depth)] * missing
        tries = islice(self._tries(item, depth), _MOST_TRIES)
        distinct = {repr(value): value for value in tries if self._fits(value, item)}
        return values + list(distinct.values())[:missing]

    def _strings(self, part: Schema) -> Iterator[str]:
        first = _FORMATS.get(part.get("format", ""), self._text)
        numbered = (f"{n} {self._text}" for n in range(2, _MOST_TRIES))
        for text in chain((first, "offline", "OFFLINE", "1"), numbered):
            yield text.ljust(part.get("minLength", 0), text[-1])[: part.get("maxLength")]


def _types(part: Schema) -> list[str]:
    if "type" in part:
        return part["type"] if isinstance(part["type"], list) else [part["type"]]
    if part.keys() & {"properties", "required"}:
        return ["object"]
    return ["array"] if "items" in part else ["string", "number", "boolean", "null"]


def _numbers(part: Schema) -> Iterator[float]:
    low = part.get("minimum", part.get("exclusiveMinimum"))
    high = part.get("maximum", part.get("exclusiveMaximum"))
    step = part.get("multipleOf", 1)
    yield 0
    if low is not None and high is not None:
        yield math.ceil(low / step) * step
        yield (low + high) / 2
    if low is None and high is not None:
        yield from ((math.floor(high / step) - n) * step for n in range(_MOST_TRIES))
    else:
        yield from ((math.ceil((low or 0) / step) + n) * step for n in range(_MOST_TRIES))
