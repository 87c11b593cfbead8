"""Gives a new run an index of the model replies that an old run paid for."""

import json
from collections import defaultdict
from typing import Any

from smythe_temporal.client.trace import executions_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.request import Reuse
from smythe_temporal.spec.steps import ModelStep


async def reuse_of(connection: Connection, old_id: str, new_id: str, tenant: str) -> Reuse:
    executions = await executions_of(connection, old_id, requests=True)
    plan = executions[-1].carry.journal.plan if executions else None
    if plan is None or plan.tenant != tenant:
        raise BadInput(
            f"There is no history of a run {old_id!r} to reuse. See the runs: smythe-temporal list"
        )
    index: dict[str, dict[str, Any]] = defaultdict(dict)
    for step in (step for execution in executions for step in execution.steps.values()):
        if step.activity == ModelStep.activity and step.outcome and step.outcome.status == "ok":
            key = ModelStep.model_validate(step.request).content_key()
            index[key][step.ticket.node] = step.outcome.result
    return Reuse(
        run=old_id, index=await connection.store.of(new_id).put(json.dumps(index).encode())
    )
