"""Counts open gates from Temporal's list of runs: no worker's own tally outlives a restart."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.client import Client
from temporalio.service import RPCError

from smythe_temporal.runtime.telemetry import exporters_of, pipeline, setting
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.spec.state import SUMMARY_MEMO, RunState
from smythe_temporal.storage.errors import StoreError

OPEN_RUNS = f"WorkflowType = '{WORKFLOW_TYPE}' AND ExecutionStatus = 'Running'"

log = logging.getLogger(__name__)


@asynccontextmanager
async def counting_gates(client: Client) -> AsyncIterator[None]:
    task = asyncio.create_task(_keep_counting(client))
    try:
        yield
    finally:
        task.cancel()


async def _keep_counting(client: Client) -> None:
    if not (telemetry := pipeline()) or not exporters_of("metrics"):
        return
    interval = setting("metric_export_interval")
    seconds = int(interval) / 1000 if interval.isdecimal() else 60
    while True:
        try:
            # A tenant whose last gate has closed must read 0, and not just fall silent.
            known = dict.fromkeys(["default", *telemetry.metrics.open_gates], 0)
            telemetry.metrics.open_gates = known | await _count(client)
        except RPCError as error:
            log.warning("Open gates could not be counted: %s", error.message)
        await asyncio.sleep(seconds)


async def _count(client: Client) -> Counter[str]:
    gates: Counter[str] = Counter()
    async for run in client.list_workflows(OPEN_RUNS):
        with suppress(KeyError, ValueError, StoreError):
            state = await run.memo_value(SUMMARY_MEMO, type_hint=RunState)
            gates[state.tenant] += len(state.waiting_for)
    return gates
