"""A sample: a map reads only a few of the documents, and the run says so."""

from collections.abc import Sequence
from typing import Any, TypeVar

from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.map.spec import Items, by_row
from smythe_temporal.spec.journal import Discovery

T = TypeVar("T")


def spread(rows: Sequence[T], count: int | None) -> list[T]:
    """Returns that many rows, evenly spaced, so that they come from all over the room."""
    if count is None or count >= len(rows):
        return list(rows)
    return [rows[(2 * number + 1) * len(rows) // (2 * count)] for number in range(count)]


def sampled(context: Context[Any], items: Items) -> Items:
    """Returns the items of the rows that the run is to read, and records what that leaves out."""
    rows, coverage = by_row(items.items), context.coverage
    chosen = spread(list(rows), context.plan.sample)
    if len(chosen) == len(rows) or coverage is None:
        return items
    what = "documents or groups of them" if items.groups else "documents"
    context.record.gap = f"This is a sample. It read only {len(chosen):,} of {len(rows):,} {what}."
    files = {file for row in chosen for file in items.groups.get(row, [row])}
    if not files.issubset(coverage.sample):
        read = {"sample": sorted(files.union(coverage.sample))}
        context.note(Discovery(coverage=coverage.model_copy(update=read)))
    return items.model_copy(update={"items": [item for row in chosen for item in rows[row]]})
