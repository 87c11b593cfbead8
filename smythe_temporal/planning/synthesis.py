"""Several outputs as one, with no model."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from smythe_temporal.spec.schemas import parse_json

CONFLICT = "_conflict"


def structured(outputs: Mapping[str, str]) -> str:
    """Merges JSON objects shallowly, and drops nothing. Anything else goes under its node's id."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for source, text in outputs.items():
        value = loosely_parsed(text)
        for key, item in (value if isinstance(value, dict) else {source: value}).items():
            found[key][source] = item
    merged = {
        key: same[0] if len(same := _distinct(by_source.values())) == 1 else {CONFLICT: by_source}
        for key, by_source in found.items()
    }
    return json.dumps(merged, ensure_ascii=False, indent=2)


def as_row(parts: Iterable[Any]) -> dict[str, Any]:
    """Returns what was found in each piece of one document as one row."""
    found: dict[str, list[Any]] = defaultdict(list)
    for part in parts:
        for key, value in (part if isinstance(part, dict) else {"result": part}).items():
            found[key].append(value)
    return {key: _cell(values) for key, values in found.items()}


def loosely_parsed(text: str) -> Any:
    """Returns the JSON value that a text holds, or else the text."""
    with suppress(ValueError):
        return parse_json(text)
    return text


def _cell(values: list[Any]) -> Any:
    said = _distinct(value for value in values if value not in (None, "", []))
    if len(said) <= 1:
        return (said or values)[0]
    if all(isinstance(value, list) for value in said):
        return _distinct(item for value in said for item in value)
    return "\n".join(said) if all(isinstance(value, str) for value in said) else said


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value, sort_keys=True): value for value in values}.values())
