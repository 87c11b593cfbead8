"""Starts and resumes runs, with a worker of their own unless they are detached."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from temporalio.client import WorkflowExecutionDescription
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import WorkflowIDReusePolicy as Reuse
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from smythe_temporal.client import workers
from smythe_temporal.client.forking import Fork
from smythe_temporal.client.reusing import reuse_of
from smythe_temporal.client.status import describe, input_of, state_of, wait_for_the_task_under_way
from smythe_temporal.client.submission import require_same_documents
from smythe_temporal.engine.revision import reach
from smythe_temporal.engine.workflow import memo_for, task_timeout
from smythe_temporal.nodes.map.reducing import is_reducer
from smythe_temporal.runtime.catalogue import all_activities
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.locks import hold, try_exclusive
from smythe_temporal.runtime.preview import preview, upgraded
from smythe_temporal.runtime.upgrade import WAKE
from smythe_temporal.runtime.worker import polling
from smythe_temporal.spec.base import Budget
from smythe_temporal.spec.carry import Carry, Resume
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.forks import ForkOrigin
from smythe_temporal.spec.gaps import ancestors, node_gaps
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal, Note, Revision
from smythe_temporal.spec.node import SYNTHESIS_NODE
from smythe_temporal.spec.prices import require_prices
from smythe_temporal.spec.request import WORKFLOW_TYPE, RunRequest, is_own_queue
from smythe_temporal.worker.call import Activity, Site
from smythe_temporal.worker.compiling import check_request, read_request
from smythe_temporal.worker.history import Execution, HistoryReader
from smythe_temporal.worker.temporal_calls import unless_gone
from smythe_temporal.worker.toolbox import Toolbox

ATTACHED_DRAIN_S = 10


@asynccontextmanager
async def local_worker(
    connection: Connection,
    toolbox: Toolbox,
    task_queue: str,
    drain_s: float = ATTACHED_DRAIN_S,
    orphans_of: WorkflowExecutionDescription | None = None,
    activities: Callable[[Site], list[Activity]] = all_activities,
) -> AsyncIterator[None]:
    """Runs a worker for the block, with a lock by which this machine can tell that it is alive."""
    with workers.queue_lock(connection.settings, task_queue) as lock:
        if orphans_of and try_exclusive(lock):
            await workers.fail_orphans(connection, orphans_of)
        await asyncio.to_thread(hold, lock, shared=True)
        async with polling(connection, toolbox, task_queue, drain_s, activities):
            yield


@dataclass
class Launcher:
    """Starts or resumes the run of one id."""

    connection: Connection
    toolbox: Toolbox
    run_id: str
    shared_queue: str | None
    """Where a detached run goes. None for an attached one."""
    stack: AsyncExitStack
    """Keeps the worker until the caller has finished following the run."""

    async def start(self, request: RunRequest) -> None:
        """Starts the run. If the id exists, it joins the same request and refuses any other."""
        if await self._is_used() or not await self._execute(request, Reuse.REJECT_DUPLICATE):
            await require_same_documents(self.connection, self.run_id, request.docs)
            await self._join(request)

    async def fork(self, fork: Fork, reuse: str | None) -> None:
        """Starts the run as a fork. If the id exists, it joins the same fork and refuses others."""
        if not await self._is_used():
            await self._check(fork.carry)
            tenant = fork.request.tenant
            reused = await reuse_of(self.connection, reuse, self.run_id, tenant) if reuse else None
            await fork.copy_values(self.connection.store, self.run_id)
            fork.request.reuse = reused  # only now, since its values are not the old run's
            if not self.shared_queue:
                workers.save_trusted(self.connection.settings, self.run_id, self.toolbox.trusted)
            if await self._execute(fork.carry, Reuse.REJECT_DUPLICATE):
                return
        await self._join(fork.request, fork.origin)

    async def _is_used(self) -> bool:
        run = await describe(self.connection, self.run_id)
        return bool(run or await self.connection.store.of(self.run_id).read_record())

    async def _join(self, request: RunRequest, origin: ForkOrigin | None = None) -> None:
        run = await describe(self.connection, self.run_id)
        record = None if run else await self.connection.store.of(self.run_id).read_record()
        earlier = await self._fingerprint(run) if run else record and record.fingerprint
        forked_from = (await input_of(self.connection, run)).journal.forked_from if run else origin
        if earlier != request.fingerprint() or origin not in (None, forked_from):
            raise BadInput(
                f"The run {self.run_id!r} exists, with a different request. Choose another --id, "
                f"or remove it: smythe-temporal delete {shlex.quote(self.run_id)}"
            )
        if run and run.status == Status.RUNNING:
            await self._take_over(run, await self._reader.execution(run.run_id))

    async def resume(self, asked: Resume, retry_skipped: bool = False) -> None:
        """Takes over an open run, or starts a new execution from the journal of a stopped one."""
        run = await describe(self.connection, self.run_id)
        if run is None:
            if (
                await state_of(self.connection, self.run_id)
            ).status != "completed" or retry_skipped:
                raise BadInput(
                    f"Temporal no longer has the history of {self.run_id!r}, so it cannot be "
                    "resumed. Start it again under a new id."
                )
        elif run.status == Status.RUNNING:
            if retry_skipped or asked.max_tokens:
                raise BadInput(
                    f"The run {self.run_id!r} is still open. First, keeping its finished work: "
                    f"smythe-temporal cancel {shlex.quote(self.run_id)}"
                )
            await self._resume_open(run, asked.budget_usd)
        elif run.status != Status.COMPLETED or retry_skipped:
            execution = await self._reader.execution(run.run_id)
            carry = await asyncio.to_thread(upgraded, execution.settled())
            carry.resumed(asked).journal.earlier_execution = run.run_id
            if retry_skipped and not await asyncio.to_thread(reopen_skipped, carry):
                retry_skipped = False
                if run.status == Status.COMPLETED:
                    return
            await self._check(carry)
            await self._execute(
                carry, Reuse.ALLOW_DUPLICATE if retry_skipped else Reuse.ALLOW_DUPLICATE_FAILED_ONLY
            )

    @property
    def _reader(self) -> HistoryReader:
        return HistoryReader(self.connection.client, self.run_id)

    async def _resume_open(self, run: WorkflowExecutionDescription, budget: Budget | None) -> None:
        execution = await self._reader.execution(run.run_id)
        carry = execution.left_open()
        is_paused = carry.journal.paused or any(each.name == "pause" for each in carry.inbox)
        if self.shared_queue and is_own_queue(run.task_queue) and not is_paused:
            raise BadInput(
                f"The run {self.run_id!r} is open on a queue of its own. Resume it without "
                "--detach, or cancel it first: finished work is kept."
            )
        if self.shared_queue and run.raw_description.workflow_extended_info.cancel_requested:
            raise BadInput(
                f"The run {self.run_id!r} is being cancelled, which takes a worker. "
                "Resume it once `status` says cancelled."
            )
        handle = self.connection.client.get_workflow_handle(self.run_id)
        if budget is not None:
            if budget != "none":
                require_prices((await state_of(self.connection, self.run_id)).unpriced_models)
            await handle.signal("set_budget", str(budget))
        await self._take_over(run, execution)
        if is_paused:  # last, so that a refusal leaves the run as it was
            with unless_gone():
                await handle.signal("resume", {})
                await wait_for_the_task_under_way(self.connection, self.run_id)

    async def _take_over(self, run: WorkflowExecutionDescription, execution: Execution) -> None:
        if is_own_queue(run.task_queue) and not self.shared_queue:
            await self._check(execution.carry)
            await self.stack.enter_async_context(
                local_worker(self.connection, self.toolbox, run.task_queue, orphans_of=run)
            )
            if execution.revision not in (None, ENGINE_REVISION):
                with suppress(RPCError):  # it may have closed since
                    await self.connection.client.get_workflow_handle(self.run_id).signal(WAKE)

    async def _check(self, carry: Carry) -> None:
        if not self.shared_queue:
            copy = carry.journal.plan and carry.journal.plan.model_copy(deep=True)
            await asyncio.to_thread(check_request, carry.request, self.toolbox, copy)

    async def _execute(self, input: RunRequest | Carry, reuse: Reuse) -> bool:
        """False if another client got there first."""
        queue = self.shared_queue or workers.own_queue(self.run_id)
        if not self.shared_queue:
            await self.stack.enter_async_context(local_worker(self.connection, self.toolbox, queue))
        journal = input.journal if isinstance(input, Carry) else None
        with suppress(WorkflowAlreadyStartedError):
            await self.connection.client.start_workflow(
                WORKFLOW_TYPE,
                input,
                id=self.run_id,
                task_queue=queue,
                id_reuse_policy=reuse,
                task_timeout=task_timeout(len(journal.nodes) if journal else 0),
                memo=memo_for(journal.view(self.run_id)) if journal else None,
                request_eager_start=not self.shared_queue,
            )
            return True
        return False

    async def _fingerprint(self, run: WorkflowExecutionDescription) -> str | None:
        carry = await input_of(self.connection, run)
        if carry.journal.plan:
            return carry.journal.plan.fingerprint
        with suppress(BadInput):
            return read_request(carry.request).fingerprint()
        return None


def reopen_skipped(carry: Carry) -> bool:
    """Revises the journal, and returns whether it had a skipped node. Call it in a thread.

    As in any revision no side effect is repeated, so a gap that one has come after stays.
    """
    # Only a run through the journal shows what its unfinished nodes depend on.
    journal = preview(Carry(journal=carry.journal.model_copy(deep=True)), "", "").journal
    records = journal.nodes
    skipped = [gap.name for gap in node_gaps(records) if records[gap.name].status == "skipped"]
    # Siblings with no dependents, as a map's items are, have the same work after them.
    needed = {(_parent(path), id) for path, record in records.items() for id in record.depends_on}
    groups: dict[str, list[str]] = {}
    obstacle = None
    for path in skipped:
        parent, _, id = path.rpartition("/")
        if records[path].acted and not (records[path].model and records[path].steps):
            obstacle = path  # an agent would go on after its calls, but this would do it again
        else:
            groups.setdefault(path if (parent, id) in needed else f"{parent}/", []).append(path)
    reset: set[str] = set()
    reopened: set[str] = set()
    for paths in groups.values():
        after, around = _after(journal, paths)
        if acted := next((path for path in after if records[path].acted), None):
            obstacle = acted
        else:
            reset |= after
            reopened |= {*paths, *around}
    if obstacle and not reopened:
        raise BadInput(
            f"Node {obstacle!r} has already had a side effect, which filling the gaps would "
            "repeat. Start a new run, with --reuse to pay only for what differs."
        )
    revision = Revision(
        downstream=[path for path in carry.journal.nodes if path in reset],
        reopened=[path for path in carry.journal.nodes if path in reopened - reset],
    )
    carry.journal.apply(Note(revision=revision))
    return bool(reopened)


def _after(journal: Journal, skipped: list[str]) -> tuple[set[str], set[str]]:
    """The nodes that took in the absence of these siblings, and those that only hold one."""
    records, holders = journal.nodes, set(ancestors(skipped[0]))
    # An agent that was told of a failed sub-task has to be asked again, with all its sub-tasks.
    agents = [path for path in holders if records[path].model and records[path].output is not None]
    reducers = [path for path in records if is_reducer(path) and _parent(path) in holders]
    others = [path for path in reducers if path not in skipped]
    merger = [SYNTHESIS_NODE] if SYNTHESIS_NODE in records else []
    after, around = reach(journal, [*skipped, *others, *agents, *merger])
    if not agents:
        own = set(skipped)
        after = {path for path in after if own.isdisjoint([path, *ancestors(path)])}
    return after, around


def _parent(path: str) -> str:
    return path.rpartition("/")[0]
