"""Traces and metrics over OpenTelemetry. Its SDK is imported only once OTEL_* asks for them."""

import asyncio
import logging
import os
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from temporalio.client import Client, Interceptor
from temporalio.service import RPCError

from smythe_temporal.spec.state import SUMMARY_MEMO, RunState
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.worker.temporal_calls import OPEN_RUNS

if TYPE_CHECKING:
    from smythe_temporal.runtime.telemetry.export import Pipeline
    from smythe_temporal.storage.values import Store


SIGNALS = ("traces", "metrics")


log = logging.getLogger(__name__)


def setting(name: str) -> str:
    """Returns the variable OTEL_NAME, or "" if it is unset."""
    return os.environ.get(f"OTEL_{name.upper()}", "").strip()


def exporters_of(signal: str) -> list[str]:
    """Returns the names of the exporters that OTEL_* asks for, of traces or of metrics."""
    if setting("sdk_disabled").lower() == "true":
        return []
    has_endpoint = setting("exporter_otlp_endpoint") or setting(f"exporter_otlp_{signal}_endpoint")
    names = setting(f"{signal}_exporter").lower() or ("otlp" if has_endpoint else "none")
    return [name for name in map(str.strip, names.split(",")) if name != "none"]


@cache
def pipeline() -> "Pipeline | None":
    """Returns this process's pipeline, or None when telemetry is off."""
    if not any(map(exporters_of, SIGNALS)):
        return None
    from smythe_temporal.runtime.telemetry.export import Pipeline

    return Pipeline()


def interceptors(store: "Store") -> list[Interceptor]:
    """Returns the interceptors for a client: none when telemetry is off."""
    if not (telemetry := pipeline()):
        return []
    from smythe_temporal.runtime.telemetry.interceptor import Telemetry

    return [Telemetry(telemetry, store)]


async def count_open_gates(client: Client) -> None:
    """Counts open gates for ever, from Temporal's list, since no tally outlives a worker."""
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
