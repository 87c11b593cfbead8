"""The Python front: what a worker has, and the calls that start and resume runs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from smythe_temporal.client.asking import note_subject, question_about, question_id
from smythe_temporal.client.blocking import block_on
from smythe_temporal.client.forking import prepare_fork
from smythe_temporal.client.handle import AsyncRunHandle, RunHandle
from smythe_temporal.client.listing import list_runs
from smythe_temporal.client.results import SwarmResult
from smythe_temporal.client.reusing import reuse_of
from smythe_temporal.client.start import Launcher, local_worker
from smythe_temporal.client.status import state_of
from smythe_temporal.client.submission import (
    Amount,
    QuestionOptions,
    RunOptions,
    Work,
    request_for,
    require_documents,
    run_id,
    uploaded,
)
from smythe_temporal.client.toolbox import default_toolbox
from smythe_temporal.client.workers import load_trusted, save_trusted, trusted_in
from smythe_temporal.nodes.activity.activities import by_name
from smythe_temporal.planning.api import Synthesizer, WhiteRabbit, with_estimates
from smythe_temporal.planning.architects import Architect, LLMArchitect
from smythe_temporal.planning.estimate import Estimate
from smythe_temporal.planning.registry import Registry
from smythe_temporal.providers.lookup import OFFLINE
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.base import Budget, Model
from smythe_temporal.spec.carry import Resume
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.forks import ForkOrigin, ForkPreview
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph, Task
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.limits import Limit
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.provider import Provider
from smythe_temporal.spec.request import SHARED_QUEUE, RunRequest
from smythe_temporal.spec.retention import Deletion, Spend
from smythe_temporal.spec.shipped import graphs_in
from smythe_temporal.spec.state import RunState, RunStatus
from smythe_temporal.tools import built_in
from smythe_temporal.tools.engine_tools import RESERVED
from smythe_temporal.tools.mcp_runtime import MCPToolRuntime
from smythe_temporal.tools.python import PythonTool
from smythe_temporal.worker.compiling import check_request
from smythe_temporal.worker.models import Models
from smythe_temporal.worker.toolbox import Toolbox

if TYPE_CHECKING:
    from smythe_temporal.client.diff import Diff
    from smythe_temporal.client.erasing import Eraser
    from smythe_temporal.client.plugin import SwarmPlugin
    from smythe_temporal.documents.intake import Readers, Reading
    from smythe_temporal.memory.api import Memory
    from smythe_temporal.tables.scores import RunScores


class _Limits(Model):
    max_budget_usd: Budget | None = None
    max_concurrency: Concurrency = "default"
    prices: dict[str, Price] = {}
    limits: dict[str, Limit] = {}


class Swarm:
    """The entry point, which starts and resumes runs, and holds what their worker has.

    Graphs hold only names. The models, agents, tools and activities behind them are given here.

    Args:
        model: The model of a run that names none, such as `anthropic:ID` or `offline`.
        provider: A provider of your own, in place of one that a model's name would choose.
        prices: Prices by model, where none is known or yours differs.
        limits: One worker's share of a rate limit, by provider or model.
        max_budget_usd: The budget of a run that sets none, or `"none"` for no limit.
        max_concurrency: The most calls in flight in a run that sets no limit.
        parallel: False is a concurrency of 1.
        registry: The agents that graphs may name, or ask for by capability.
        activities: The functions that `activity` nodes may call.
        tools: The Python functions that agents may call.
        graphs: Graph files, or folders of them, that can be run by name.
        tool_runtime: What connects agents to MCP servers.
        architect: What plans a graph for a `Task`. By default a model does.
        router: What picks an architect for each task, in place of `architect`.
        synthesizer: What merges the outputs of a graph's last nodes.
        memory: The memory of nodes with `memory: true`.
        task_queue: The shared queue, for detached runs and for `worker`.
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        provider: Provider | None = None,
        prices: Mapping[str, Price | Mapping[str, Any]] | None = None,
        limits: Mapping[str, Limit | Mapping[str, Any]] | None = None,
        max_budget_usd: Amount | None = None,
        max_concurrency: Concurrency = "default",
        parallel: bool = True,
        registry: Registry | None = None,
        activities: Iterable[Callable[..., Any]] = (),
        tools: Iterable[Callable[..., Any]] = (),
        graphs: Iterable[str | Path] | str | Path = (),
        readers: "Readers | None" = None,
        tool_runtime: MCPToolRuntime | None = None,
        architect: Architect | None = None,
        router: WhiteRabbit | None = None,
        synthesizer: Synthesizer | None = None,
        memory: "Memory | None" = None,
        task_queue: str = SHARED_QUEUE,
    ) -> None:
        given = {
            "max_budget_usd": max_budget_usd,
            "max_concurrency": max_concurrency if parallel else 1,
            "prices": prices or {},
            "limits": limits or {},
        }
        checked = parse(_Limits, given)
        if architect and router:
            raise BadInput("Pass either an architect or a router, which holds architects.")
        self.settings = Settings.from_environment()
        self.task_queue = task_queue
        self.graph: ExecutionGraph | None = None
        self._model = model
        # A provider that was handed over is not replaced by the one that SMYTHE_MODEL names.
        default_model = model or (None if provider else self.settings.model)
        self.toolbox = replace(
            default_toolbox(self.settings),
            models=Models(provider, default_model, checked.prices, checked.limits),
            registry=Registry() if registry is None else registry,
            activities=by_name(activities),
            tools=_tools(tools),
            graphs=graphs_in([graphs] if isinstance(graphs, str | Path) else graphs),
            readers=_readers(readers) if readers else {},
            mcp=tool_runtime or MCPToolRuntime(),
            router=router or WhiteRabbit(autonomous=architect or LLMArchitect()),
            synthesis=synthesizer or Synthesizer(),
            memory=memory,
            max_budget_usd=checked.max_budget_usd,
            max_concurrency=checked.max_concurrency,
        )

    @classmethod
    def from_yaml(cls, path: str | Path, **options: Any) -> Self:
        """Returns a Swarm whose `execute()` and `start()` run this file."""
        swarm = cls(**options)
        swarm.graph = load_graph(path)
        return swarm

    def plan(self, task: Task, **options: Unpack[RunOptions]) -> ExecutionGraph:
        """Returns the graph that `execute(task)` would run, to read, edit, save or execute."""
        return block_on(self.aplan(task, **options))

    def execute(self, work: Work = None, **options: Unpack[RunOptions]) -> SwarmResult:
        """Runs a task, a graph or a graph's name to its end, and returns the result.

        It raises `BadInput` before any spend, and `RunFailed` if the run does not complete.
        """
        return block_on(self.execute_async(work, **options))

    def start(self, work: Work = None, **options: Unpack[RunOptions]) -> RunHandle:
        """Starts a run, and returns its handle. Unless it is detached, this process works on it."""
        return RunHandle(block_on(self.start_async(work, **options)))

    def resume(
        self,
        id: str,
        max_budget_usd: Amount | None = None,
        *,
        retry_skipped: bool = False,
        max_tokens: int | None = None,
    ) -> SwarmResult:
        """Goes on with a run that crashed, failed or was stopped, and returns its result.

        Finished work is kept. `max_budget_usd` is the new total. `retry_skipped` also tries the
        skipped nodes again, even in a run that has completed. `max_tokens` lets each reply that is
        still to come be that long.
        """
        return block_on(
            self.resume_async(
                id, max_budget_usd, retry_skipped=retry_skipped, max_tokens=max_tokens
            )
        )

    def fork(
        self,
        old: str,
        node: str,
        graph: ExecutionGraph | str | None = None,
        **options: Unpack[RunOptions],
    ) -> RunHandle:
        """Starts a new run that keeps all of `old` but `node` and what comes after it.

        A node that `graph` or the inputs have changed runs again too. Gates there ask again, and
        no side effect is repeated without a decision.
        """
        return RunHandle(block_on(self.fork_async(old, node, graph, **options)))

    def preview_fork(
        self,
        old: str,
        node: str,
        graph: ExecutionGraph | str | None = None,
        **options: Unpack[RunOptions],
    ) -> ForkPreview:
        """Returns what `fork` would keep and repeat, and starts nothing."""
        return block_on(self.preview_fork_async(old, node, graph, **options))

    def runs(self, status: RunStatus | None = None, search: str = "") -> list[RunState]:
        """Lists all runs or those in one state, newest first, without nodes or outputs.

        `search` keeps those that have all of its words in their name, goal, id or `started_by`.
        """
        return block_on(self.runs_async(status, search))

    def delete(self, id: str, *, keep_memory: bool = False, dry_run: bool = False) -> Deletion:
        """Erases a finished run and all that came of it, for good. Only its cost is kept."""
        return block_on(self.delete_async(id, keep_memory=keep_memory, dry_run=dry_run))

    def delete_older_than(
        self,
        age: timedelta | str,
        *,
        tenant: str | None = None,
        keep_memory: bool = False,
        dry_run: bool = False,
    ) -> Deletion:
        """Erases the runs that ended longer ago than `age`, such as "90d". Check `refused`."""
        return block_on(
            self.delete_older_than_async(
                age, tenant=tenant, keep_memory=keep_memory, dry_run=dry_run
            )
        )

    def spend(self, by: str | Iterable[str] = "tenant", tenant: str | None = None) -> list[Spend]:
        """Totals what runs have cost, open and deleted ones too, by tenant, month or model."""
        return block_on(self.spend_async(by, tenant))

    def evaluate(
        self, ids: str | Iterable[str], labels: str | Path, node: str | None = None
    ) -> "list[RunScores]":
        """Scores each run's table against a corrected export or a file of labels."""
        return block_on(self.evaluate_async(ids, labels, node))

    def read(self, path: str | Path) -> "list[Reading]":
        """Returns a file as agents see it, and after it each file that is inside it."""
        from smythe_temporal.documents.intake import Reading, read_path

        return list(map(Reading.of, read_path(path, self.toolbox.readers)))

    def estimate(self, work: Work = None, **options: Unpack[RunOptions]) -> Estimate:
        """Returns what `execute` would read and cost. It calls no model, and needs no key."""
        return block_on(self.estimate_async(work, **options))

    def diff(self, old: str, new: str) -> "Diff":
        """Returns the documents, cells, findings and costs in which two runs differ."""
        return block_on(self.diff_async(old, new))

    def ask(self, id: str, question: str, **options: Unpack[QuestionOptions]) -> SwarmResult:
        """Answers a question from a run's documents and results, in a small run of its own."""
        return block_on(self.ask_async(id, question, **options))

    def handle(self, id: str) -> RunHandle:
        """Returns a handle to any run, wherever it was started."""
        return RunHandle(AsyncRunHandle(id, self.settings))

    async def execute_async(self, work: Work = None, **options: Unpack[RunOptions]) -> SwarmResult:
        """Does what `execute` does, for code that awaits."""
        return await _result_then_leave(await self.start_async(work, **options))

    async def resume_async(
        self,
        id: str,
        max_budget_usd: Amount | None = None,
        *,
        retry_skipped: bool = False,
        max_tokens: int | None = None,
    ) -> SwarmResult:
        """Does what `resume` does, for code that awaits."""
        return await _result_then_leave(
            await self.reopen(
                id, max_budget_usd, retry_skipped=retry_skipped, max_tokens=max_tokens
            )
        )

    async def fork_async(
        self,
        old: str,
        node: str,
        graph: ExecutionGraph | str | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncRunHandle:
        """Does what `fork` does, for code that awaits."""
        id, detach = run_id(options.get("id"), "fork"), options.get("detach", False)

        async def launch(connection: Connection, stack: AsyncExitStack) -> None:
            origin = ForkOrigin(run=old, node=node)
            fork = await prepare_fork(connection, self.toolbox, origin, graph, options)
            if detach:
                self._send_defaults_along(fork.request)
            launcher = self._launcher(connection, stack, id, detach)
            launcher.toolbox = replace(launcher.toolbox, trusted=fork.trusted)
            await launcher.fork(fork, options.get("reuse"))

        return await AsyncRunHandle.launched(id, self.settings, launch, detach)

    async def preview_fork_async(
        self,
        old: str,
        node: str,
        graph: ExecutionGraph | str | None = None,
        **options: Unpack[RunOptions],
    ) -> ForkPreview:
        """Does what `preview_fork` does, for code that awaits."""
        async with connect(self.settings) as connection:
            origin = ForkOrigin(run=old, node=node)
            return (await prepare_fork(connection, self.toolbox, origin, graph, options)).preview

    async def runs_async(self, status: RunStatus | None = None, search: str = "") -> list[RunState]:
        """Does what `runs` does, for code that awaits."""
        async with connect(self.settings) as connection:
            return await list_runs(connection, status, search)

    async def delete_async(
        self, id: str, *, keep_memory: bool = False, dry_run: bool = False
    ) -> Deletion:
        """Does what `delete` does, for code that awaits."""
        async with self._eraser(keep_memory=keep_memory, dry_run=dry_run) as eraser:
            return await eraser.delete(id)

    async def delete_older_than_async(
        self,
        age: timedelta | str,
        *,
        tenant: str | None = None,
        keep_memory: bool = False,
        dry_run: bool = False,
    ) -> Deletion:
        """Does what `delete_older_than` does, for code that awaits."""
        async with self._eraser(tenant=tenant, keep_memory=keep_memory, dry_run=dry_run) as eraser:
            return await eraser.delete_older_than(age)

    async def spend_async(
        self, by: str | Iterable[str] = "tenant", tenant: str | None = None
    ) -> list[Spend]:
        """Does what `spend` does, for code that awaits."""
        from smythe_temporal.client.inventory import spend

        async with connect(self.settings) as connection:
            return await spend(connection, by, tenant)

    async def evaluate_async(
        self, ids: str | Iterable[str], labels: str | Path, node: str | None = None
    ) -> "list[RunScores]":
        """Does what `evaluate` does, for code that awaits."""
        from smythe_temporal.client.evaluating import evaluate_file

        async with connect(self.settings) as connection:
            return await evaluate_file(connection, ids, Path(labels), node)

    async def read_async(self, path: str | Path) -> "list[Reading]":
        """Does what `read` does, for code that awaits."""
        return await asyncio.to_thread(self.read, path)

    async def estimate_async(self, work: Work = None, **options: Unpack[RunOptions]) -> Estimate:
        """Does what `estimate` does, for code that awaits."""
        from smythe_temporal.client.estimating import estimate

        return await estimate(work or self.graph, options, self.toolbox, self.settings)

    async def diff_async(self, old: str, new: str) -> "Diff":
        """Does what `diff` does, for code that awaits."""
        from smythe_temporal.client.diff import diff

        async with connect(self.settings) as connection:
            return await diff(connection, *[await state_of(connection, id) for id in (old, new)])

    async def ask_async(
        self, id: str, question: str, **options: Unpack[QuestionOptions]
    ) -> SwarmResult:
        """Does what `ask` does, for code that awaits."""
        return await _result_then_leave(await self.start_question(id, question, **options))

    async def start_question(
        self, id: str, question: str, *, key: str | None = None, **options: Unpack[QuestionOptions]
    ) -> AsyncRunHandle:
        """Starts the run that answers a question, without waiting. `key` settles its id."""
        async with connect(self.settings) as connection:
            graph, own = await question_about(connection, id, question, self.toolbox.max_budget_usd)
            given = {key: value for key, value in options.items() if value is not None}
            return await self._start(graph, own | given | {"id": question_id(id, key)})

    async def aplan(self, task: Task, **options: Unpack[RunOptions]) -> ExecutionGraph:
        """Does what `plan` does, for code that awaits."""
        own = {**options, "id": run_id(options.get("id"), "plan"), "stop_after": "planning"}
        result = await _result_then_leave(await self._start(task, own))
        return await asyncio.to_thread(with_estimates, result, self.toolbox, self.settings, options)

    async def route_async(self, task: Task) -> str:
        """Returns the name of the architect that the router picks for the task."""
        options = {"id": run_id(None, "route"), "stop_after": "routing"}
        return (await _result_then_leave(await self._start(task, options))).output

    async def start_async(self, work: Work = None, **options: Unpack[RunOptions]) -> AsyncRunHandle:
        """Does what `start` does, for code that awaits."""
        return await self._start(work or self.graph, options)

    async def _start(self, work: Work, options: Mapping[str, Any]) -> AsyncRunHandle:
        id, detach = run_id(options.get("id")), options.get("detach", False)
        request = request_for(work, options, self.toolbox.graphs)
        toolbox = replace(self.toolbox, trusted=trusted_in(request, self.toolbox.graphs))
        if detach:
            self._send_defaults_along(request)
        else:
            await asyncio.to_thread(check_request, request, toolbox)
            await require_documents(request.docs)

        async def launch(connection: Connection, stack: AsyncExitStack) -> None:
            if old := options.get("reuse"):
                request.reuse = await reuse_of(connection, old, id, request.tenant)
            # Last, so that a refusal leaves no document in the store without a run.
            if isinstance(files := options.get("docs"), Mapping):
                request.docs = dict(await uploaded(connection.store.of(id, beside=old), files))
            if (about := request.about) and about.room:
                index = await connection.store.of(about.run).get(about.room.ref)
                await connection.store.of(id, beside=about.run).put(index)
            if about:
                await note_subject(connection, id, about.run)
            if not detach:
                save_trusted(self.settings, id, toolbox.trusted)
            await self._launcher(connection, stack, id, detach).start(request)

        handle = await AsyncRunHandle.launched(id, self.settings, launch, detach)
        handle.written = request.graph.nodes if request.graph else ()
        return handle

    async def reopen(
        self,
        id: str,
        max_budget_usd: Amount | None = None,
        detach: bool = False,
        *,
        retry_skipped: bool = False,
        max_tokens: int | None = None,
    ) -> AsyncRunHandle:
        """Resumes a run without waiting for it."""
        budget = parse(_Limits, {"max_budget_usd": max_budget_usd}).max_budget_usd
        asked = parse(Resume, {"budget_usd": budget, "max_tokens": max_tokens})

        async def launch(connection: Connection, stack: AsyncExitStack) -> None:
            await self._launcher(connection, stack, id, detach).resume(asked, retry_skipped)

        return await AsyncRunHandle.launched(id, self.settings, launch, detach)

    @asynccontextmanager
    async def worker(
        self,
        max_calls: int | None = None,
        max_budget_usd: Amount | None = None,
        drain_s: float = 600,
        docs_root: str | Path | None = None,
    ) -> AsyncIterator[None]:
        """Serves the shared queue until the block is left, then finishes its calls in flight."""
        toolbox = self._shared_toolbox(max_calls, max_budget_usd, docs_root)
        async with connect(self.settings) as connection, self._serve(toolbox, drain_s, connection):
            yield

    def plugin(
        self,
        max_calls: int | None = None,
        max_budget_usd: Amount | None = None,
        drain_s: float = 600,
        docs_root: str | Path | None = None,
    ) -> "SwarmPlugin":
        """Returns a plugin for `Client.connect`, which runs `worker` beside that client's own."""
        from smythe_temporal.client.plugin import SwarmPlugin

        toolbox = self._shared_toolbox(max_calls, max_budget_usd, docs_root)
        serve = partial(self._serve, toolbox, drain_s)
        return SwarmPlugin(self.settings, self.task_queue, drain_s, serve)

    def _shared_toolbox(
        self, max_calls: int | None, max_budget_usd: Amount | None, docs_root: str | Path | None
    ) -> Toolbox:
        cap = parse(_Limits, {"max_budget_usd": max_budget_usd}).max_budget_usd
        cap = self.toolbox.max_budget_usd if cap is None else cap
        toolbox = replace(self.toolbox, shared=True, max_calls=max_calls, max_budget_usd=cap)
        own = [request_for(name, {}, toolbox.graphs) for name in toolbox.graphs]
        toolbox = replace(toolbox, trusted=frozenset().union(*map(trusted_in, own)))
        if docs_root is not None:
            if not Path(docs_root).expanduser().is_dir():
                raise BadInput(f"The documents' root {docs_root} is not a folder. Check the path.")
            toolbox = replace(toolbox, docs_root=Path(docs_root).expanduser().resolve())
        return toolbox

    @asynccontextmanager
    async def _serve(
        self, toolbox: Toolbox, drain_s: float, connection: Connection
    ) -> AsyncIterator[None]:
        await asyncio.to_thread(toolbox.models.preload)
        async with local_worker(connection, toolbox, self.task_queue, drain_s):
            yield

    @asynccontextmanager
    async def _eraser(self, **options: Any) -> "AsyncIterator[Eraser]":
        from smythe_temporal.client.erasing import Eraser  # it loads SQLAlchemy

        async with connect(self.settings) as connection:
            yield Eraser(connection, self.toolbox.memory, models=self.toolbox.models, **options)

    def _send_defaults_along(self, request: RunRequest) -> None:
        """The worker that takes the run has another Swarm, so this one's limits travel with it."""
        graph = request.graph or ExecutionGraph()
        if request.model is None and graph.model is None:
            # The environment's model is the worker's to choose, but `offline` must never be billed.
            request.model = self._model or (OFFLINE if self.settings.model == OFFLINE else None)
        if request.max_budget_usd is None and graph.max_budget_usd is None:
            request.max_budget_usd = self.toolbox.max_budget_usd
        if request.max_concurrency == graph.max_concurrency == "default":
            request.max_concurrency = self.toolbox.max_concurrency

    def _launcher(
        self, connection: Connection, stack: AsyncExitStack, id: str, detach: bool
    ) -> Launcher:
        toolbox = replace(self.toolbox, trusted=load_trusted(self.settings, id))
        return Launcher(connection, toolbox, id, self.task_queue if detach else None, stack)


async def _result_then_leave(handle: AsyncRunHandle) -> SwarmResult:
    try:
        return await handle.result()
    finally:
        await handle.leave()


def _readers(readers: "Readers") -> "Readers":
    from smythe_temporal.documents.intake import checked_readers

    return checked_readers(readers)


def _tools(functions: Iterable[Callable[..., Any]]) -> dict[str, PythonTool]:
    tools: dict[str, PythonTool] = {}
    for tool in map(PythonTool, functions):
        if tool.name in {*tools, *RESERVED, *built_in.NAMES}:
            raise BadInput(f"The tool name {tool.name!r} is taken. Set another with @tool(name=…).")
        tools[tool.name] = tool
    return tools
