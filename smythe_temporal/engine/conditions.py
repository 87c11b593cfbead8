"""Whether a node is needed, and what the fields in its texts stand for.

A step reads the values, so replay evaluates nothing and a revision asks afresh.
"""

from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure, StepFailure
from smythe_temporal.spec.gaps import node_gaps
from smythe_temporal.spec.journal import Passage
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.references import (
    INPUTS,
    OUTPUTS,
    Evaluate,
    Evaluation,
    Schema,
    Source,
    path_of,
    schema_of,
)
from smythe_temporal.spec.shape import leaves
from smythe_temporal.spec.values import placeholders


@dataclass(frozen=True)
class End:
    """How a node finished, if it did not fail."""

    done: Done
    not_needed: str | None = None
    """The reason."""
    passage: Passage | None = None


async def run_if_needed(context: Context[Any]) -> End:
    """Runs the node, unless its dependencies or its condition say that it is not needed."""
    node: Node = context.node
    barred: Passage | None = "barred" if _ends_in_a_gate(node) else None
    if reason := _unneeded_through_inputs(context):
        return End(Done(), reason, barred)
    # An edit at a gate is no way past it, even one that makes its condition false.
    if not await _evaluate(context) and not context.record.was_edited_at:
        reason = f"Its condition is false: {' '.join((node.when or '').split())}"
        if node.is_a_gate:
            return End(node.waived(context) or Done(), reason, "waived")
        return End(Done(), reason, barred)
    done = await node.run(context)
    last = context.last_children
    is_idle = last and done.text is None and all(each.is_left_out for each in last)
    barred = "barred" if any(each.passage == "barred" for each in last) else None
    return End(done, "None of its last nodes was needed." if is_idle else None, barred)


def _ends_in_a_gate(node: Node) -> bool:
    """Whether what it gives its dependents has come straight through a gate."""
    last = [*leaves(node.inner), *node.templates.values()]
    return node.is_a_gate or any(map(_ends_in_a_gate, last))


def _unneeded_through_inputs(context: Context[Any]) -> str | None:
    records = {id: context.siblings.record(id) for id in context.node.depends_on}
    for id, record in records.items():
        if record.passage == "barred":
            return f"It follows {id}, where nobody was asked."
    idle = [id for id, record in records.items() if record.is_left_out]
    if idle and len(idle) == len(records):
        return "None of its dependencies was needed."
    return f"{context.node.reads} was not needed." if context.node.reads in idle else None


async def _evaluate(context: Context[Any]) -> bool:
    """Returns whether the condition holds, and gives the context its fields."""
    node: Node = context.node
    wanted = [
        name
        for key, texts in node.texts.items()
        for text in texts
        for name in placeholders(text)
        if name not in context.names and not (key == "args" and _is_ready(context, name))
    ]
    if not wanted and not node.when:
        return True
    around = takewhile(lambda each: not each.node.is_a_graph_of_its_own, context.lineage[1:])
    holders = {id: each for each in [context, *around][::-1] for id in each.node.depends_on}
    paths = {name: path_of(name, {*holders, *context.names}) for name in wanted}
    roots = {path[0] for path in paths.values() if path}

    def is_read(name: str, table: str) -> bool:
        return name in roots or name in (node.when or "") or table in (node.when or "")

    request = Evaluate(
        when=node.when,
        fields=[name for name, path in paths.items() if path],
        outputs={
            id: _source(holder, id, node.is_a_gate)
            for id, holder in holders.items()
            if is_read(id, OUTPUTS)
        },
        inputs={name: value for name, value in context.names.items() if is_read(name, INPUTS)},
        is_a_gate=node.is_a_gate,
    )
    try:
        evaluation = await _step(context, request)
    except NodeFailure:
        if node.is_a_gate and not context.is_item:  # to be skipped would be a way past it
            context.node = node.unskippable()
        raise
    context.take_fields(evaluation.fields)
    return evaluation.holds


def _is_ready(context: Context[Any], name: str) -> bool:
    """A whole output is an argument as it is, unless it is a string that JSON has quoted."""
    nodes = context.siblings.by_id
    return name in context.node.depends_on and not _is_text(schema_of(nodes[name], nodes))


def _is_text(schema: Schema) -> bool:
    return bool(schema and schema.get("type") == "string")


async def _step(context: Context[Any], request: Evaluate) -> Evaluation:
    """A resume tries again what failed before it."""
    for key in (f"when{number}" for number in count()):
        try:
            return await context.step(key, request)
        except StepFailure as failure:
            if failure.outcome.epoch >= context.epoch_of(f"{key}/next"):
                raise
    raise AssertionError


def _source(holder: Context[Any], id: str, for_a_gate: bool) -> Source:
    given, records = holder.outputs_of(id), holder.records
    # A verdict or a list of failures comes beside the work that its node hands on.
    texts = [x.text for x in given if x.text is not None and not records[x.source].hands_on]
    schema = schema_of(holder.siblings.by_id[id], holder.siblings.by_id)
    path = holder.path.removesuffix(holder.node.id) + id
    return Source(
        texts=texts,
        is_text=_is_text(schema),
        has_schema=schema is not None,
        is_incomplete=for_a_gate
        and (not texts or _has_a_gap(holder, [path, *(each.source for each in given)])),
    )


def _has_a_gap(context: Context[Any], paths: list[str]) -> bool:
    under = tuple(f"{path}/" for path in paths)
    return any(f"{gap.name}/".startswith(under) for gap in node_gaps(context.records))
