"""The Python front: what a worker has, and the calls that start and resume runs."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from smythe_temporal.client.blocking import block_on
from smythe_temporal.client.handle import AsyncRunHandle, RunHandle
from smythe_temporal.client.launching import Launcher, working_on
from smythe_temporal.client.reading import list_runs
from smythe_temporal.client.results import SwarmResult
from smythe_temporal.planning.registry import Registry
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.base import Model, Usd
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.mistakes import graph_mistakes
from smythe_temporal.spec.parsing import parse, refuse
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.provider import Provider
from smythe_temporal.spec.request import SHARED_QUEUE, RunRequest
from smythe_temporal.spec.state import RunState, RunStatus
from smythe_temporal.steps.models import Models
from smythe_temporal.steps.own_activity import by_name
from smythe_temporal.steps.resolve import make_plan
from smythe_temporal.steps.toolbox import Toolbox
from smythe_temporal.steps.verify import verify

Amount = float | Decimal | str
Work = ExecutionGraph | None


class RunOptions(TypedDict, total=False):
    """What one run may set, ahead of its file and its Swarm."""

    id: str | None
    inputs: Mapping[str, str]
    constraints: Iterable[str]
    model: str | None
    max_budget_usd: Amount | None
    max_concurrency: Concurrency
    tenant: str
    detach: bool
    """Hand the run to the workers of the shared queue."""


class _Limits(Model):
    max_budget_usd: Usd | None = None
    max_concurrency: Concurrency = "default"
    prices: dict[str, Price] = {}


class Swarm:
    def __init__(
        self,
        *,
        model: str | None = None,
        provider: Provider | None = None,
        prices: Mapping[str, Price | Mapping[str, Any]] | None = None,
        max_budget_usd: Amount | None = None,
        max_concurrency: Concurrency = "default",
        parallel: bool = True,
        registry: Registry | None = None,
        activities: Iterable[Callable[..., Any]] = (),
        task_queue: str = SHARED_QUEUE,
    ) -> None:
        given = {
            "max_budget_usd": max_budget_usd,
            "max_concurrency": max_concurrency if parallel else 1,
            "prices": prices or {},
        }
        limits = parse(_Limits, given)
        self.settings = Settings.from_environment()
        self.task_queue = task_queue
        self.graph: ExecutionGraph | None = None
        self._model = model
        # A provider that was handed over is not replaced by the one that SMYTHE_MODEL names.
        default_model = model or (None if provider else self.settings.model)
        self.toolbox = Toolbox(
            models=Models(provider, default_model, limits.prices),
            registry=Registry() if registry is None else registry,
            activities=by_name(activities),
            max_budget_usd=limits.max_budget_usd,
            max_concurrency=limits.max_concurrency,
        )

    @classmethod
    def from_yaml(cls, path: str | Path, **options: Any) -> Self:
        """A Swarm whose `execute()` and `start()` run this file."""
        swarm = cls(**options)
        swarm.graph = load_graph(path)
        return swarm

    def execute(self, work: Work = None, **options: Unpack[RunOptions]) -> SwarmResult:
        return block_on(self.execute_async(work, **options))

    def start(self, work: Work = None, **options: Unpack[RunOptions]) -> RunHandle:
        return RunHandle(block_on(self.start_async(work, **options)))

    def resume(self, id: str, max_budget_usd: Amount | None = None) -> SwarmResult:
        return block_on(self.resume_async(id, max_budget_usd))

    def runs(self, status: RunStatus | None = None) -> list[RunState]:
        return block_on(self.runs_async(status))

    def handle(self, id: str) -> RunHandle:
        """A handle to a run that was started elsewhere."""
        return RunHandle(AsyncRunHandle(id, self.settings))

    async def execute_async(self, work: Work = None, **options: Unpack[RunOptions]) -> SwarmResult:
        return await _see_through(await self.start_async(work, **options))

    async def resume_async(self, id: str, max_budget_usd: Amount | None = None) -> SwarmResult:
        return await _see_through(await self.reopen(id, max_budget_usd))

    async def runs_async(self, status: RunStatus | None = None) -> list[RunState]:
        async with connect(self.settings) as connection:
            return await list_runs(connection, status)

    async def start_async(self, work: Work = None, **options: Unpack[RunOptions]) -> AsyncRunHandle:
        id, detach = _run_id(options.pop("id", None)), options.pop("detach", False)
        request = self._request(work, options)
        if detach:
            self._send_defaults_along(request)
        else:
            await asyncio.to_thread(lambda: verify(make_plan(request, self.toolbox), self.toolbox))

        async def launch(connection: Connection, stack: AsyncExitStack) -> None:
            await self._launcher(connection, stack, id, detach).start(request)

        return await AsyncRunHandle.launched(id, self.settings, launch, detach)

    async def reopen(
        self, id: str, max_budget_usd: Amount | None = None, detach: bool = False
    ) -> AsyncRunHandle:
        """Resumes a run without waiting for it."""
        budget = parse(_Limits, {"max_budget_usd": max_budget_usd}).max_budget_usd

        async def launch(connection: Connection, stack: AsyncExitStack) -> None:
            await self._launcher(connection, stack, id, detach).resume(budget)

        return await AsyncRunHandle.launched(id, self.settings, launch, detach)

    @asynccontextmanager
    async def worker(
        self,
        max_calls: int | None = None,
        max_budget_usd: Amount | None = None,
        drain_s: float = 600,
    ) -> AsyncIterator[None]:
        """Serves the shared queue until the block is left, then finishes its calls in flight."""
        cap = parse(_Limits, {"max_budget_usd": max_budget_usd}).max_budget_usd
        cap = self.toolbox.max_budget_usd if cap is None else cap
        toolbox = replace(self.toolbox, shared=True, max_calls=max_calls, max_budget_usd=cap)
        async with connect(self.settings) as connection:
            await asyncio.to_thread(toolbox.models.preload)
            async with working_on(connection, toolbox, self.task_queue, drain_s):
                yield

    def _request(self, work: Work, options: Mapping[str, Any]) -> RunRequest:
        graph = work or self.graph
        if graph is None:
            raise BadInput("There is nothing to run. Pass a graph, or use Swarm.from_yaml(path).")
        refuse(graph_mistakes(graph))
        return parse(RunRequest, {"graph": graph, **options})

    def _send_defaults_along(self, request: RunRequest) -> None:
        """The worker that takes the run has another Swarm, so this one's limits travel with it."""
        graph = request.graph or ExecutionGraph()
        if request.model is None and graph.model is None:
            request.model = self._model
        if request.max_budget_usd is None and graph.max_budget_usd is None:
            request.max_budget_usd = self.toolbox.max_budget_usd
        if request.max_concurrency == graph.max_concurrency == "default":
            request.max_concurrency = self.toolbox.max_concurrency

    def _launcher(
        self, connection: Connection, stack: AsyncExitStack, id: str, detach: bool
    ) -> Launcher:
        return Launcher(connection, self.toolbox, id, self.task_queue if detach else None, stack)


async def _see_through(handle: AsyncRunHandle) -> SwarmResult:
    try:
        return await handle.result()
    finally:
        await handle.leave()


def _run_id(given: str | None) -> str:
    if given is None:
        return f"run-{datetime.now():%Y%m%d}-{secrets.token_hex(4)}"
    if not 0 < len(given) <= 200 or not given.isprintable():
        raise BadInput(f"The id {given[:40]!r} must be 1 to 200 printable characters.")
    return given
