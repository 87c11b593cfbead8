"""Runs as one caller may reach them. The API and the console have no other way to a run."""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from pydantic import ConfigDict, Field
from temporalio.client import WorkflowExecutionDescription

from smythe_temporal.client import asking, control, signals
from smythe_temporal.client.diff import Diff, diff
from smythe_temporal.client.status import describe, state_of, summary_of
from smythe_temporal.client.submission import Files, request_for
from smythe_temporal.client.workers import trusted_in
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.planning.estimate import Estimate
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import Budget, Model, Names, digest
from smythe_temporal.spec.edits import MAX_CELLS, MAX_EDIT_CHARS
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.forks import ForkPreview
from smythe_temporal.spec.gates import Choice, Vote
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph, InputText, Task
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.request import DEFAULT_BUDGET_USD, LARGEST_SAMPLE, RunName
from smythe_temporal.spec.shipped import named_graph
from smythe_temporal.spec.state import RunState, RunStatus
from smythe_temporal.spec.waits import Send
from smythe_temporal.storage.tokens import Role
from smythe_temporal.web.access import AnyCaller, Caller
from smythe_temporal.web.common import require_same_person
from smythe_temporal.web.service import Service, TheService
from smythe_temporal.worker.compiling import check_request

_KEY_USED = "This idempotency key was used for a different request. Use a new key."

log = logging.getLogger(__name__)


class Submission(Model):
    """A request for a run, with one of `workflow`, `graph` and `goal`.

    The id and the tenant are the server's to set.
    """

    workflow: str | None = Field(default=None, examples=["acquisition"])
    """The name of a shipped graph, or of one of the operator's."""
    graph: ExecutionGraph | None = None
    """Here, as under a `goal`, each tool or activity that acts waits at a gate."""
    goal: str | None = None
    """For the architect to plan."""
    name: RunName = ""
    """What people call the run."""
    review_plan: bool = False
    reuse: str | None = None
    """An earlier run, whose model calls are not paid for again."""
    sample: int | None = Field(default=None, ge=1, le=LARGEST_SAMPLE)
    """Each map over the documents reads only this many."""
    batch: bool = False
    """Model calls that are ready together wait up to a day for a batch, at half price."""
    constraints: Names = []
    inputs: dict[str, InputText] = {}
    model: str | None = None
    max_budget_usd: Budget | None = None
    max_concurrency: Concurrency = "default"
    stream: bool = False
    """Keep replies' text for event streams from the start, and not only once one is open."""


class RequestBody(Model):
    """The base of the bodies that FastAPI reads."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that is built late


class Verdict(RequestBody):
    """A decision at a gate. It is made in the name of the caller's token."""

    decision: Choice
    comment: str = Field(default="", max_length=10_000)
    node: str | None = Field(default=None, max_length=1000)
    """The one input that is edited or sent back, or for `revise` a map's item, as `MAP/ITEM`."""
    shown: str = Field(default="", max_length=64)
    """The gate's `shown`, so that the decision counts only for the text that was read."""
    value: Any = None
    """For `answer`: the value that the question asks for."""
    edit: str | None = Field(default=None, min_length=1, max_length=MAX_EDIT_CHARS)
    """For `approve`: the text that takes the place of the one that is shown."""
    cells: dict[str, Any] = Field(default={}, max_length=MAX_CELLS)
    """For `approve`: new values for a table's cells, each under `ITEM/COLUMN`."""

    @property
    def has_edits(self) -> bool:
        """Whether it would change what the gate shows."""
        return self.edit is not None or bool(self.cells)


class Forking(RequestBody):
    """What a fork changes. All else is as the old run had it."""

    workflow: str | None = None
    """The name of a shipped graph, or of one of the operator's."""
    graph: ExecutionGraph | None = None
    """With it, each tool or activity that acts waits at a gate."""
    name: RunName = ""
    constraints: Names = []
    inputs: dict[str, InputText] = {}
    model: str | None = None
    max_budget_usd: Budget | None = None
    max_concurrency: Concurrency = "default"
    batch: bool | None = None


@dataclass(frozen=True)
class Runs:
    """The runs that one caller may reach, and what they may do with them."""

    service: Service
    caller: Caller

    @property
    def connection(self) -> Connection:
        """The service's connection to Temporal and the store."""
        return self.service.connection

    async def require(self, id: str) -> WorkflowExecutionDescription | None:
        """Refuses every id alike but that of a run which is known to be the caller's."""
        with suppress(BadInput):  # another kind of workflow
            run = await describe(self.connection, id)
            if self.caller.sees(await self._tenant_of(id, run)):
                return run
        # A store that is down hides a run's tenant. That must be said, and of every id alike.
        await self.connection.store.of("").read_record()
        raise HTTPException(404, f"There is no run {id!r}. Check the id, and your token.")

    async def has(self, id: str) -> bool:
        """Whether this is one of the caller's runs."""
        with suppress(HTTPException):
            await self.require(id)
            return True
        return False

    async def state(self, id: str) -> RunState:
        """Returns the state of one of the caller's runs."""
        await self.require(id)
        return await state_of(self.connection, id)

    async def whole_state(self, id: str) -> RunState:
        """Returns the state, but never a summary in its place: nobody may approve a blank."""
        state = await self.state(id)
        if state.waiting_for and not state.nodes:
            raise HTTPException(
                503,
                "What this gate asks about cannot be read just now. Try again. If it lasts, "
                "check that `serve` and the workers are the same release.",
            )
        return state

    async def find(
        self, status: RunStatus | None, search: str, offset: int, limit: int
    ) -> list[RunState]:
        """Lists a page of the caller's runs, newest first."""
        return await self.service.directory.find(self.caller.tenant, status, search, offset, limit)

    async def still_open(self) -> list[RunState]:
        """Lists the caller's runs that have yet to end, each with all of its open gates."""
        return await self.service.directory.open_runs(self.caller.tenant)

    async def submit(self, submission: Submission, documents: Files, key: str | None) -> RunState:
        """Starts a run on the shared queue. The same `key` and request give the same run."""
        # Ids are global in Temporal. As no caller can choose one, none can find out whether
        # another tenant uses it, or take it first.
        id = f"run-{digest(self.caller.tenant, key or secrets.token_hex())[:20]}"
        work, options = await self._request(submission, documents)
        await asyncio.to_thread(self._check, work, options)
        try:
            await self.service.swarm.start_async(
                work, id=id, tenant=self.caller.tenant, detach=True, **options
            )
        except BadInput:
            if key and await describe(self.connection, id):
                raise HTTPException(409, _KEY_USED) from None
            raise
        return self._told(await self.state(id))

    async def check(self, submission: Submission, documents: Files) -> None:
        """Refuses what `submit` would, and starts nothing."""
        await asyncio.to_thread(self._check, *await self._request(submission, documents))

    async def estimate(self, submission: Submission, documents: Files) -> Estimate:
        """Says what the run that `submit` would start would read and cost."""
        work, options = await self._request(submission, documents)
        if submission.reuse is not None:
            self.caller.having("view")  # it tells which documents that run had
        return await self.service.swarm.estimate_async(work, tenant=self.caller.tenant, **options)

    async def diff(self, old: str | None, new: str) -> Diff:
        """Compares two of the caller's runs. With no `old`, it is the one that `new` reused."""
        state = await self.state(new)
        if not (old := old or (state.reuse.run if state.reuse else None)):
            raise BadInput("This run reused no other. Name the one to compare it with: ?old=ID")
        return await diff(self.connection, await self.state(old), state)

    async def ask(
        self,
        id: str,
        question: str,
        model: str | None,
        budget: Budget | None,
        key: str | None = None,
    ) -> RunState:
        """Starts the run that answers a question about one of the caller's.

        The same `key` and question give the same run.
        """
        await self.require(id)
        self.caller.having("view")
        allowed = self.budget_for_question(budget)
        self._check_models(ExecutionGraph(), {"model": model, "max_budget_usd": allowed}, {})
        key = digest(self.caller.name, question, key or secrets.token_hex())
        if not await describe(self.connection, new := asking.question_id(id, key)):
            await self.service.swarm.start_question(
                id,
                question,
                key=key,
                model=model,
                max_budget_usd=allowed,
                started_by=self.caller.name,
                detach=True,
            )
        return await self.state(new)

    def budget_for_question(self, asked: Budget | None) -> Budget | None:
        """Returns the budget that a question gets, or refuses the one that was asked for."""
        usual = self.service.swarm.toolbox.max_budget_usd
        asked = asking.budget_within(usual) if asked is None else asked
        return self.service.ceiling.applied_to(asked, usual)

    async def decide(self, id: str, gate: str, verdict: Verdict) -> RunState:
        """Decides at a gate in the caller's name."""
        await self.require(id)
        vote = parse(Vote, {**verdict.model_dump(), "gate": gate, "by": self.caller.name})
        return await self._changed(control.decide(self.connection, id, vote))

    async def preview_fork(self, id: str, node: str, forking: Forking) -> ForkPreview:
        """Says what a fork of one of the caller's runs would keep and repeat."""
        graph, options = await self._fork_of(id, forking)
        return await self.service.swarm.preview_fork_async(id, node, graph, **options)

    async def fork(self, id: str, node: str, forking: Forking, key: str | None = None) -> RunState:
        """Starts a fork on the shared queue. The same `key` and request give the same run."""
        self.caller.having("view")  # the new run can be made to tell what it has kept
        graph, options = await self._fork_of(id, forking)
        prices = graph.prices if isinstance(graph, ExecutionGraph) and forking.workflow else {}
        self._check_models(forking.graph or ExecutionGraph(), options, prices)
        new = f"run-{digest(self.caller.tenant, id, key or secrets.token_hex())[:20]}"
        try:
            await self.service.swarm.fork_async(id, node, graph, id=new, detach=True, **options)
        except BadInput:
            if key and await describe(self.connection, new):
                raise HTTPException(409, _KEY_USED) from None
            raise
        return await self.state(new)

    async def _fork_of(
        self, id: str, forking: Forking
    ) -> tuple[ExecutionGraph | str | None, dict[str, Any]]:
        await self.require(id)
        if forking.graph and forking.workflow:
            raise BadInput("Give either `workflow` or `graph`, or neither.")
        options = forking.model_dump(exclude={"workflow", "graph"}, exclude_unset=True)
        options |= {"started_by": self.caller.name, "untrusted": forking.graph is not None}
        graph = forking.graph
        if forking.workflow:
            graph = load_graph(named_graph(forking.workflow, self.service.swarm.toolbox.graphs))
        if graph or forking.model or forking.max_budget_usd is not None:
            asked = Submission(**{key: value for key, value in forking if value is not None})
            options["max_budget_usd"] = self._budget_for(asked, graph or ExecutionGraph())
        return graph, options

    async def send(self, id: str, event: str, data: Any, key: str | None = None) -> RunState:
        """Sends an event to one of the caller's runs. A repeat of `key` counts once."""
        await self.require(id)
        sent = Send.of([{"event": event, "data": data, "id": key}])
        return await self._changed(signals.send(self.connection, id, sent))

    async def pause(self, id: str) -> RunState:
        """Pauses one of the caller's runs."""
        await self.require(id)
        return await self._changed(signals.pause(self.connection, id))

    async def cancel(self, id: str) -> RunState:
        """Cancels one of the caller's runs."""
        await self.require(id)
        return await self._changed(control.cancel(self.connection, id))

    async def resume(
        self,
        id: str,
        budget: Budget | None,
        retry_skipped: bool = False,
        max_tokens: int | None = None,
    ) -> RunState:
        """Resumes one of the caller's runs, with a budget that the server allows."""

        async def resumed() -> RunState:
            await swarm.reopen(
                id, allowed, detach=True, retry_skipped=retry_skipped, max_tokens=max_tokens
            )
            return await state_of(self.connection, id)

        swarm, run = self.service.swarm, await self.require(id)
        so_far = (await summary_of(self.connection, run)).budget_usd if run else None
        allowed = self.service.ceiling.applied_to(budget, swarm.toolbox.max_budget_usd, so_far)
        return await self._changed(resumed())

    async def _request(
        self, submission: Submission, documents: Files
    ) -> tuple[ExecutionGraph | Task, dict[str, Any]]:
        options = submission.model_dump(exclude={"workflow", "graph", "goal"}, exclude_unset=True)
        work = work_of(submission, bool(documents), self.service.swarm.toolbox.graphs)
        graph = work if isinstance(work, ExecutionGraph) else ExecutionGraph()
        options["max_budget_usd"] = self._budget_for(submission, graph)
        options["started_by"] = self.caller.name
        options["untrusted"] = submission.workflow is None
        options["model"] = submission.model or (None if graph.model else self.service.model)
        options["docs"] = documents or None
        if submission.reuse is not None:
            await self.require(submission.reuse)
        return work, options

    def _check(self, work: ExecutionGraph | Task, options: dict[str, Any]) -> None:
        """Refuses what a worker would, so that a mistake leaves no dead run behind."""
        toolbox = replace(self.service.swarm.toolbox, shared=True)
        graph = work if isinstance(work, ExecutionGraph) else ExecutionGraph()
        if options["untrusted"]:
            self._check_models(graph, options, {})
            return
        self._check_models(ExecutionGraph(), options, graph.prices)
        if self.service.has_worker:  # a fleet's workers may have keys and tools that this lacks
            own: dict[str, Any] = {
                key: options[key] for key in ("inputs", "max_budget_usd", "model") if key in options
            }
            request = request_for(graph, {**own, "docs": {} if options["docs"] else None})
            check_request(request, replace(toolbox, trusted=trusted_in(request, toolbox.graphs)))

    def _check_models(
        self, graph: ExecutionGraph, options: Mapping[str, Any], prices: Mapping[str, Price]
    ) -> None:
        """Checks the models that the caller has named, in the options and in their own graph."""
        models, chosen = self.service.swarm.toolbox.models, options.get("model")
        named = [graph.model] if chosen in (None, self.service.model) else [chosen]
        nodes = list(walk(graph.nodes))
        agents = [*graph.agents, *(agent for node in nodes for agent in node.team)]
        named += (
            model
            for x in nodes
            if isinstance(x, ModelNode)
            for model in [x.model, *x.fallback_models]
        )
        named += (each.model for each in agents if isinstance(each, AgentProfile))
        for name in map(models.full_name, filter(None, named)):
            if options.get("max_budget_usd") != "none" and not models.price(name, prices):
                raise BadInput(
                    f"No price is known for the model {name!r}, so no budget could hold it. "
                    "Check its name, or leave the model out."
                )

    def _budget_for(self, submission: Submission, graph: ExecutionGraph) -> Budget | None:
        ceiling, usual = self.service.ceiling, self.service.swarm.toolbox.max_budget_usd
        budgets = [submission.max_budget_usd, graph.max_budget_usd, usual, ceiling.max_budget]
        # Only a budget that is stated refuses a model with no price, which no cap would hold.
        budgets += [DEFAULT_BUDGET_USD] if _chooses_a_model(submission) else []
        asked = next((each for each in budgets if each is not None), None)
        operators = graph.max_budget_usd if submission.workflow else None
        return ceiling.applied_to(asked, usual, operators)

    async def _tenant_of(self, id: str, run: WorkflowExecutionDescription | None) -> str:
        """Empty for a run that cannot be read: any error would tell a stranger that it exists."""
        try:
            if run:
                return (await summary_of(self.connection, run)).tenant
            record = await self.connection.store.of(id).read_record()
        except Exception as error:
            log.warning("The run %r is treated as absent, since it cannot be read. %s", id, error)
            return ""
        return record.state.tenant if record else ""

    async def _changed(self, change: Awaitable[RunState]) -> RunState:
        try:
            return self._told(await change)
        except BadInput as error:
            raise HTTPException(409, str(error)) from None

    def _told(self, state: RunState) -> RunState:
        """A token that may only submit learns nothing of the work from the answers."""
        if "view" in self.caller.roles:
            return state
        return RunState(id=state.id, status=state.status, tenant=state.tenant)


def needs_documents(graph: ExecutionGraph) -> bool:
    """Tells whether any node of the graph reads documents."""
    return any(node.needs_documents for node in walk(graph.nodes))


def _chooses_a_model(submission: Submission) -> bool:
    """Looks for the key at any depth, so that no place where a graph names a model is missed."""
    return bool(re.search(r'"\w*models?":', submission.model_dump_json(exclude_defaults=True)))


def work_of(
    submission: Submission, has_documents: bool, own_graphs: Mapping[str, Path]
) -> ExecutionGraph | Task:
    """Refuses now, in the caller's terms, what a worker would refuse later."""
    if [submission.workflow, submission.graph, submission.goal].count(None) != 2:
        raise BadInput("Give exactly one of `workflow`, `graph` and `goal`.")
    if submission.goal is not None:
        return parse(Task, {"goal": submission.goal})
    graph = submission.graph or load_graph(named_graph(submission.workflow or "", own_graphs))
    if needs_documents(graph) and not has_documents:
        raise BadInput("This workflow reads documents. Upload at least one.")
    inputs = {**graph.inputs, **submission.inputs}
    required = [name for name, default in graph.inputs.items() if default is None]
    blank = [name for name in required if not (inputs[name] or "").strip()]
    if wrong := [*blank, *(name for name in inputs if name not in graph.inputs)]:
        problem = "is required" if wrong[0] in graph.inputs else "is unknown"
        known = ", ".join(graph.inputs) or "none"
        raise BadInput(f"The input {wrong[0]!r} {problem}. The graph's inputs: {known}.")
    return graph


def _runs_for(role: Role) -> Callable[..., Any]:
    async def runs(request: Request, service: TheService, caller: AnyCaller) -> Runs:
        if request.method == "POST":
            require_same_person(request, caller.name, caller.tenant)
        return Runs(service, caller.having(role))

    return runs


Viewing = Annotated[Runs, Depends(_runs_for("view"))]
Submitting = Annotated[Runs, Depends(_runs_for("submit"))]
Approving = Annotated[Runs, Depends(_runs_for("approve"))]
