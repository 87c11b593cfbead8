"""Reads the operations that a model asks for, and refuses those that are not sound."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from smythe_temporal.memory.config import SOUL, DomainTemplate
from smythe_temporal.memory.filter import ExtractionFilter
from smythe_temporal.memory.spec import OPERATIONS, Layer, Operation, UpsertNode, folded
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.schemas import parse_json

MOST_OPERATIONS = 100


@dataclass
class Extraction:
    text: str
    """The reply without its blocks."""
    operations: list[Operation] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def operation_of(given: Any) -> Operation:
    if isinstance(given, Operation):
        return given
    name = given.get("op") if isinstance(given, Mapping) else None
    if not isinstance(name, str) or name not in OPERATIONS:
        hint = did_you_mean(str(name), OPERATIONS) or f" Use one of {', '.join(OPERATIONS)}."
        raise BadInput(f"An operation's `op` cannot be {repr(name)[:40]}.{hint}")
    return parse(OPERATIONS[name][0], dict(given))


def extract(
    reply: str,
    layers: Collection[Layer],
    domain: DomainTemplate | None,
    asides: Sequence[str] = (),
) -> Extraction:
    """One bad operation costs neither the answer nor the other operations."""
    sieve = ExtractionFilter()
    *_, text = (sieve.feed(each) + sieve.flush() for each in [*asides, reply])
    found = Extraction(text.strip())
    asked = []
    for block in sieve.blocks:
        try:
            asked += _listed(parse_json(block)) if block.strip() else []
        except ValueError as error:
            found.refused.append(f"A block is not JSON: {error}")
    for each in asked[:MOST_OPERATIONS]:
        try:
            found.operations.append(_allowed(operation_of(_zoned(each)), layers, domain))
        except BadInput as error:
            found.refused.append(str(error)[:300])
    del found.refused[MOST_OPERATIONS:]
    if len(asked) > MOST_OPERATIONS:
        found.refused.append(f"Only the first {MOST_OPERATIONS} of {len(asked)} were read.")
    return found


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict) and "op" not in value:
        value = value.get("ops", value.get("operations", value or []))
    return value if isinstance(value, list) else [value]


def _zoned(given: Any) -> Any:
    """The model was told the worker's time, so "at three" with no offset means three there."""
    with suppress(TypeError, LookupError, ValueError, OverflowError):
        return {**given, "due_at": datetime.fromisoformat(given["due_at"]).astimezone()}
    return given


def _allowed(
    operation: Operation, layers: Collection[Layer], domain: DomainTemplate | None
) -> Operation:
    if (layer := OPERATIONS[operation.op][1]) not in layers:
        raise BadInput(f"{operation.op} needs the {layer} layer, which is not enabled.")
    if domain and isinstance(operation, UpsertNode) and folded(operation.label) == folded(SOUL):
        domain.check_soul(operation.properties)
    return operation
