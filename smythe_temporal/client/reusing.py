"""Reads from an earlier run's history what a new run may take from it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from smythe_temporal.client.results import executions_of
from smythe_temporal.client.status import state_of
from smythe_temporal.documents.ocr.spec import Recognise, Recognised
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import NodeRecord
from smythe_temporal.spec.request import Plan, Reuse
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.steps import ModelStep
from smythe_temporal.spec.values import Value
from smythe_temporal.storage.values import Values
from smythe_temporal.tables.spec import Table
from smythe_temporal.worker.history import Execution
from smythe_temporal.worker.reusing import (
    EarlierNode,
    Outline,
    exact_key,
    instruction_key,
    plain_key,
)


async def history_to_reuse(
    connection: Connection, old_id: str, tenant: str, requests: bool = False
) -> tuple[list[Execution], Plan]:
    """Returns a run's executions and plan, or raises `BadInput` unless this tenant may reuse it."""
    executions = await executions_of(connection, old_id, requests)
    plan = executions[-1].carry.journal.plan if executions else None
    if plan is None or plan.tenant != tenant:
        raise BadInput(
            f"There is no history of a run {old_id!r} to reuse. See the runs: smythe-temporal list"
        )
    return executions, plan


async def reuse_of(connection: Connection, old_id: str, new_id: str, tenant: str) -> Reuse:
    """Stores, for a new run, an index of the model replies and the OCR that an old run has."""
    executions, _ = await history_to_reuse(connection, old_id, tenant, requests=True)
    index: dict[str, dict[str, Any]] = defaultdict(dict)
    outline = Outline(version=1)
    for step in (step for execution in executions for step in execution.steps.values()):
        if not (outcome := step.outcome) or outcome.status != "ok":
            continue
        if step.activity == ModelStep.activity:
            request = ModelStep.model_validate(step.request)
            outline.keys[plain_key(request)] = key = exact_key(request)
            index[key][step.ticket.node] = outcome.result
            saved = outcome.reuse.saved_usd if outcome.reuse else Decimal(0)
            outline.costs[key] = outcome.cost_usd or saved
            node = outline.nodes.setdefault(step.ticket.node, EarlierNode())
            node.models = list(dict.fromkeys([*node.models, request.model]))
            node.instructions += [] if request.transcript else [instruction_key(request)]
        elif step.activity == Recognise.activity:
            for key in Recognised.model_validate(outcome.result).keys:
                index[key][step.ticket.node] = outcome.result
    state = await state_of(connection, old_id)
    records = executions[-1].left_open().journal.nodes
    edits = await _edits(records, state, connection.store.of(old_id))
    for path, record in records.items():
        if record.edits and path not in edits:  # a corrected table, which may have been reopened
            outline.nodes.setdefault(path, EarlierNode()).output = record.edits[-1][1]
    for each in state.nodes:
        if each.status == "completed" and each.output is not None:
            node = outline.nodes.setdefault(each.id, EarlierNode())
            node.output = each.output
            for before, after in reversed(edits.get(each.id, [])):
                node.drafts += [before] if after in (node.output, *node.drafts) else []
    values = connection.store.of(new_id)
    return Reuse(
        run=old_id,
        index=await values.put(json.dumps(index).encode()),
        outline=await values.put(outline.model_dump_json(exclude_defaults=True).encode()),
        room=state.coverage and state.coverage.index,
        edited=list(edits),
    )


async def _edits(
    records: Mapping[str, NodeRecord], state: RunState, values: Values
) -> dict[str, list[tuple[Value, Value]]]:
    """Each edited text, before and after, by node. A table's corrections are in its cells."""
    found = {
        path: list(record.edits)
        for path, record in records.items()
        if record.edits and not Table.from_output(await values.text(record.edits[0][0]))
    }
    # The state also has those that no worker has seen yet.
    for edit in (x for each in state.decisions for x in each.edits if x.column is None):
        if (pair := (edit.before, edit.after)) not in found.setdefault(edit.node, []):
            found[edit.node].append(pair)
    return found
