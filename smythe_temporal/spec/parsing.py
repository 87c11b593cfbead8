"""From plain data to a model, with every mistake named in the user's words."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import ErrorDetails

from smythe_temporal.spec.errors import BadInput, Mistake, Place, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import KIND_TAG, kinds, unknown_kind
from smythe_temporal.spec.validation import MAX_REPORTED, graph_mistakes

M = TypeVar("M", bound=BaseModel)


def dotted(place: Place) -> str:
    """Writes a place as a path, such as `nodes[2].label`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).lstrip(".")


def refuse(mistakes: Sequence[Mistake], where: Callable[[Place], str] = dotted) -> None:
    """Raises `BadInput` with the mistakes, if there are any."""
    if mistakes:
        lines = (f"{where(place)}: {text}".removeprefix(": ") for place, text in mistakes)
        raise BadInput("\n".join(list(dict.fromkeys(lines))[:MAX_REPORTED]))


def parse(model: type[M], data: Any) -> M:
    """Validates data as a model, or raises `BadInput` with every mistake."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        refuse(_explain(error, data, model))
        raise


def read_graph(data: Any) -> tuple[ExecutionGraph | None, list[Mistake]]:
    """Returns the graph, if the data makes one, and every mistake in it."""
    try:
        graph = ExecutionGraph.model_validate(data)
    except ValidationError as error:
        mistakes = _explain(error, data, ExecutionGraph)
        return None, mistakes + _mistakes_in_the_rest(data, mistakes)
    return graph, graph_mistakes(graph)


def _mistakes_in_the_rest(data: Any, found: Sequence[Mistake]) -> list[Mistake]:
    """Drops the keys that were wrong, so that one typo does not hide a cycle."""
    rest = deepcopy(data)
    for place, _ in found:
        with suppress(LookupError, TypeError, ValueError):
            *parents, key = place
            parent = rest
            for step in parents:
                parent = parent[step]
            if isinstance(key, str):
                del parent[key]
    with suppress(ValidationError):
        graph = ExecutionGraph.model_validate(rest)
        return graph_mistakes(graph) if graph.nodes else []
    return []


def _explain(error: ValidationError, data: Any, model: type[BaseModel]) -> list[Mistake]:
    found: dict[Place, str] = {}
    for details in error.errors()[: MAX_REPORTED * 4]:
        place = _place_in(data, details)
        found.setdefault(place, _sentence(details, place, model, data))
    # Where one branch of a union went deeper, the other branches' complaints are noise.
    parents = {place[:length] for place in found for length in range(len(place))}
    return [Mistake(place, text) for place, text in found.items() if place not in parents]


def _place_in(data: Any, details: ErrorDetails) -> Place:
    """The error's location, without the names that pydantic gives to a union's branches."""
    place = []
    for key in details["loc"]:
        if isinstance(data, dict) and isinstance(key, int) and key < len(data):
            key = list(data)[key]
        in_list = isinstance(data, list) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            place.append(key)
            data = data[key]
    if details["type"] == "unknown_kind":
        return (*place, "kind")
    return (*place, details["loc"][-1]) if details["type"] == "missing" else tuple(place)


def _sentence(details: ErrorDetails, place: Place, model: type[BaseModel], data: Any) -> str:
    key = next((key for key in reversed(place) if isinstance(key, str)), "")
    if details["type"] == "extra_forbidden":
        return _unknown_key(key, details["loc"], model, reduce(getitem, place[:-1], data))
    if details["type"] == "unknown_kind":
        return unknown_kind(details["input"]["kind"])
    if details["type"] == "missing":
        return f"`{key}` is missing. Add it."
    wanted = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if details["type"] in ("model_type", "dict_type"):
        wanted = "should be a mapping of keys to values"
    if details.get("ctx", {}).get("pattern") == r"\S":
        wanted = "should not be blank"
    if details["type"] == "string_type" and isinstance(details["input"], dict):
        wanted = "should be text (put text that holds a colon in quotes)"
    return f"{f'`{key}`' if key else 'It'} {wanted}; got {repr(details['input'])[:80]}."


def _unknown_key(key: str, loc: Place, model: type[BaseModel], holder: Any) -> str:
    tags = [each for each in loc[:-1] if str(each).removeprefix(KIND_TAG) != str(each)]
    kind = str(tags[-1]).removeprefix(KIND_TAG) if tags else ""
    model = kinds().get(kind, model)
    is_a_nodes = bool(tags) and loc[-2] == tags[-1]
    if is_a_nodes and (
        owners := [name for name, each in kinds().items() if key in each.model_fields]
    ):
        needs = " or ".join(f"`kind: {name}`" for name in owners)
        named = f"the {kind} node {holder['id']!r}" if "id" in holder else f"this {kind} node"
        return f"`{key}` means nothing on {named}. It needs {needs}."
    known = set(model.model_fields) if is_a_nodes else _all_keys(model)
    hint = did_you_mean(key.lower(), known - {key})
    return f"Unknown key {key!r}.{hint or ' Remove it, or check its indentation.'}"


def _all_keys(model: type[BaseModel]) -> set[str]:
    """Of every model inside this one. Its JSON Schema would have to read their source."""
    keys: set[str] = set()
    seen, hints = set[type](), list[Any]([model])
    while hints:
        hints += get_args(hint := hints.pop())
        if isinstance(hint, type) and issubclass(hint, BaseModel) and hint not in seen:
            seen.add(hint)
            hint.model_rebuild()
            fields = hint.model_fields.items()
            keys.update(key for key, field in fields if not _is_hidden(field))
            hints += [field.annotation for _, field in fields]
    return keys


def _is_hidden(field: FieldInfo) -> bool:
    return any(type(mark) is SkipJsonSchema for mark in field.metadata)
