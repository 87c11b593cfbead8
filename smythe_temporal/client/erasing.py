"""Deletes runs, with all that was derived from them but their cost.

History goes first, after which nobody can resume the run, and its values go last. A tombstone
stands from before the one until after the other.
"""

import asyncio
import logging
import shlex
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionDescription
from temporalio.client import WorkflowExecutionStatus as Status

from smythe_temporal.client import workers
from smythe_temporal.client.asking import family_of, is_question, questions_among
from smythe_temporal.client.inventory import StoredRun, for_each, stored_runs
from smythe_temporal.client.status import UnknownRun, describe, state_of, summary_of
from smythe_temporal.client.workers import forget_trusted
from smythe_temporal.memory.api import Memory
from smythe_temporal.memory.authorship import RunMemory
from smythe_temporal.memory.spec import OWN_MEMORY
from smythe_temporal.planning.outcomes import PlannerMemory
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.provider import ProviderError
from smythe_temporal.spec.retention import DeletedRun, Deletion, age_of, is_within
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.deletions import Deletions, Tombstone
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.storage.ledger import Ledger, key_of
from smythe_temporal.storage.run_index import RunIndex
from smythe_temporal.storage.streams import Streams
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.batches import delete_at_provider
from smythe_temporal.worker.models import Models
from smythe_temporal.worker.temporal_calls import literal, unless_gone

DELETION_S = 120
UPLOAD_TIME = timedelta(days=1)
"""How long a folder with no record and no history may belong to a run that is about to start."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Target:
    values: Values
    tombstone: Tombstone
    report: DeletedRun
    latest: WorkflowExecutionDescription | None
    plain: bool
    """Its history would be readable without its seal."""


class Eraser:
    """Deletes the runs of a tenant and its parts, or of any, and reports what went.

    `memory` is the workers' own, where they were given one, and `models` their providers.
    """

    def __init__(
        self,
        connection: Connection,
        memory: Memory | None = None,
        *,
        tenant: str | None = None,
        keep_memory: bool = False,
        dry_run: bool = False,
        models: Models | None = None,
    ) -> None:
        self._models = models or Models()
        self._connection, self._tenant = connection, tenant
        self._keep_memory, self._dry_run = keep_memory, dry_run
        self._database = database = connection.settings.database()
        every = [Memory(database=database), *filter(None, [memory])]
        self._memories = {str(each.database): each for each in every}
        self._deletions, self._ledger = Deletions(database, connection.place), Ledger(database)
        self._questions: dict[str, list[str]] | None = None

    async def delete(self, run_id: str) -> Deletion:
        """Deletes one run, or raises the reason why not."""
        run = StoredRun(run_id, self._connection.store.of(run_id))
        begun = (await self._deletions.begun()).get(run.values.name)
        if not (target := await self._prepare(run, begun, self._keep_memory)):
            raise UnknownRun(run_id)
        deletion = await self._carry_out([target], {})
        for reason in deletion.refused.values():
            raise BadInput(reason)
        return deletion

    async def delete_older_than(self, age: timedelta | str) -> Deletion:
        """Deletes the runs that ended longer ago, and finishes any deletion that was cut off."""
        age, begun = age_of(age), await self._deletions.begun()
        runs = {run.values.name: run for run in await stored_runs(self._connection)}
        for folder, tombstone in begun.items():
            if tombstone.id:
                runs[folder] = StoredRun(tombstone.id, self._connection.store.of(tombstone.id))
        refused: dict[str, str] = {}

        async def prepare(run: StoredRun) -> _Target | None:
            tombstone = begun.get(run.values.name)
            if run.latest and not (_ended_before(run.latest.close_time, age) or tombstone):
                return None
            keep_memory = self._keep_memory or bool(tombstone and tombstone.keep_memory)
            try:
                return await self._prepare(run, tombstone, keep_memory, age)
            except BadInput as error:
                refused[run.id or run.values.name] = str(error)
                return None

        targets = await for_each(runs.values(), prepare)
        return await self._carry_out(list(filter(None, targets)), refused)

    async def delete_all(self, ids: list[str]) -> Deletion:
        """Deletes those of these runs that exist, and ends any that is open."""
        begun = await self._deletions.begun()

        async def prepare(id: str) -> _Target | None:
            run = StoredRun(id, self._connection.store.of(id))
            if (latest := await describe(self._connection, id)) and not latest.close_time:
                with unless_gone():
                    await self._connection.client.get_workflow_handle(id).terminate()
            return await self._prepare(run, begun.get(run.values.name), self._keep_memory)

        return await self._carry_out(list(filter(None, await for_each(ids, prepare))), {})

    async def _prepare(
        self,
        run: StoredRun,
        begun: Tombstone | None,
        keep_memory: bool,
        age: timedelta | None = None,
    ) -> _Target | None:
        """Checks a run, and saves what has to outlive it. None if it is not one of those meant."""
        latest, state = await self._read(run)
        execution, key = latest.run_id if latest else None, key_of(state) if state else None
        if begun and not (execution in (None, begun.execution) and key in (None, begun.key)):
            begun = None  # the run has been resumed since, or its id used again
        tenant = begun.tenant if begun else state.tenant if state else None
        written = await run.values.last_written()
        ended_at = latest.close_time if latest else written
        if age is not None and not begun:
            if not _ended_before(ended_at, age if latest or state else max(age, UPLOAD_TIME)):
                return None
            if self._tenant and tenant is None:
                log.warning("The tenant of %s cannot be read, so it is kept.", run.values.name)
        if not is_within(tenant, self._tenant):
            return None
        for question in await self._questions_about(run.id):
            if asked := await describe(self._connection, question):
                self._require_closed(asked)
        if latest and not begun:
            self._check(latest, written)
        elif written and not (state or begun) and not _ended_before(written, UPLOAD_TIME):
            await self._require_record(run)
        memories = [RunMemory(each, run.id) for each in self._memories.values() if run.id]
        sources = {each: await self._sources(each, run.id or "") for each in memories}
        count = sum([await each.count(sources[each]) for each in memories])
        if not (latest or written or begun or count):
            return None
        if not keep_memory:
            await self._require_its_memory(run, memories)
        key = begun.key if begun else key
        tombstone = Tombstone(run.values.name, run.id, tenant, execution, key, keep_memory)
        if not self._dry_run:
            if state:
                await self._delete_batches(run, state)
                await self._ledger.record(state, execution)
            elif latest and not begun and not await self._ledger.has(latest.run_id):
                log.warning("The run %s cannot be read, so `spend` may lack its cost.", run.id)
            for each in memories:
                await each.adopt(sources[each])
            await self._deletions.begin(tombstone)
        report = DeletedRun(id=run.id or run.values.name, tenant=tenant, ended_at=ended_at)
        report.memories = 0 if keep_memory else count
        plain = True
        with suppress(ValueError):  # a damaged seal
            plain = not run.id or await self._connection.seals.has_plain_history(run.id)
        return _Target(run.values, tombstone, report, latest, plain)

    async def _delete_batches(self, run: StoredRun, state: RunState) -> None:
        """First, since nothing else will say where they are."""
        for batch in state.batches:
            again = f"Then: smythe-temporal delete {shlex.quote(state.id)}"
            try:
                is_gone = await delete_at_provider(self._models, run.values, batch)
            except (BadInput, ProviderError) as error:
                raise BadInput(f"{batch.title} could not be deleted. {error} {again}") from None
            if not is_gone:
                wait = "has to end before it can be deleted. Wait ten minutes."
                raise BadInput(f"{batch.title} {wait} {again}")

    async def _read(
        self, run: StoredRun
    ) -> tuple[WorkflowExecutionDescription | None, RunState | None]:
        """A run whose key is lost, or whose values are damaged, can still be deleted."""
        latest = None
        if run.id is not None:
            with suppress(BadInput, StoreError, ValueError):
                latest = await describe(self._connection, run.id)
                if latest and not latest.close_time:
                    return latest, await summary_of(self._connection, latest)
                return latest, await state_of(self._connection, run.id)
            with suppress(StoreError, ValueError):
                if record := await run.values.read_record():
                    return latest, record.state
        return latest, None

    async def _questions_about(self, run_id: str | None) -> list[str]:
        """Each has the run's documents and results, so it goes with the run."""
        if run_id is None or is_question(run_id):
            return []
        if self._questions is None:
            self._questions = questions_among(await self._connection.store.runs())
        return self._questions.get(family_of(run_id), [])

    async def _with_questions(self, targets: list[_Target]) -> list[_Target]:
        """They come first, so that a deletion that is cut off can still find them."""
        begun, known = await self._deletions.begun(), {each.tombstone.id for each in targets}
        ids = [id for each in targets for id in await self._questions_about(each.tombstone.id)]

        async def prepare(id: str) -> _Target | None:
            run = StoredRun(id, self._connection.store.of(id))
            return await self._prepare(run, begun.get(run.values.name), self._keep_memory)

        return [*filter(None, await for_each(sorted({*ids} - known), prepare)), *targets]

    def _require_closed(self, latest: WorkflowExecutionDescription) -> None:
        if not latest.close_time:
            cancel = f"smythe-temporal cancel {shlex.quote(latest.id)}"
            raise BadInput(f"The run {latest.id!r} is still open. First: {cancel}")

    def _check(self, latest: WorkflowExecutionDescription, written: datetime | None) -> None:
        self._require_closed(latest)
        if not written and latest.status in (Status.COMPLETED, Status.FAILED, Status.CANCELED):
            raise BadInput(
                f"The store {self._connection.store.location} has no record of {latest.id!r}, so "
                "its values would be left behind. Set SMYTHE_STORE as its workers had it."
            )

    async def _require_record(self, run: StoredRun) -> None:
        try:
            record = await run.values.read_record()
        except (StoreError, ValueError):  # a damaged record still shows that the run ended
            return
        if record is None:
            raise BadInput(
                f"The run {run.id!r} has fresh values, but no history here and no end. It may "
                "be starting, or open on another server. Check TEMPORAL_ADDRESS, or wait a day."
            )

    async def _require_its_memory(self, run: StoredRun, memories: list[RunMemory]) -> None:
        try:
            for each in memories:
                await each.require_key()
        except MissingKey as error:
            raise BadInput(f"{error} Or delete {run.id!r} with --keep-memory.") from None
        with suppress(MissingKey):
            if (where := await run.values.read(OWN_MEMORY)) and len(self._memories) == 1:
                raise BadInput(
                    f"The run {run.id!r} wrote memories to {where.decode()}. Name the Swarm that "
                    "has that memory with --app MODULE:SWARM, or leave them with --keep-memory."
                )

    async def _sources(self, memory: RunMemory, run_id: str) -> list[str]:
        """Of the memories that 0.1.1 wrote, `a/b/c` is the run a's unless there is a run a/b."""
        sources = await memory.untraced()
        longer = {x[:at] for x in sources for at in range(len(run_id) + 1, len(x)) if x[at] == "/"}
        others = tuple([f"{id}/" for id in longer if await self._exists(id)])
        return [source for source in sources if not source.startswith(others)]

    async def _exists(self, run_id: str) -> bool:
        return await self._connection.store.of(run_id).last_written() is not None

    async def _carry_out(self, targets: list[_Target], refused: dict[str, str]) -> Deletion:
        targets = await self._with_questions(targets)
        if targets and not self._dry_run:
            await for_each(filter(None, (each.latest for each in targets)), self._delete_history)
            deadline = asyncio.get_running_loop().time() + DELETION_S
            for each in targets:
                try:
                    await self._delete_the_rest(each, deadline)
                except (BadInput, MissingKey) as error:
                    refused[each.report.id] = str(error)
            targets = [each for each in targets if each.report.id not in refused]
            await self._connection.scrub(now=any(each.plain for each in targets))
            for memory in self._memories.values():
                await memory.scrub()
            for each in targets:
                await self._deletions.end(each.values.name)
            await self._database.scrub()  # of the tombstones, since an id can name a deal
        runs = [each.report for each in targets]
        return Deletion(dry_run=self._dry_run, runs=runs, refused=refused)

    async def _delete_history(self, latest: WorkflowExecutionDescription) -> None:
        client = self._connection.client
        listed = client.list_workflows(f"WorkflowId = {literal(latest.id)}")
        earlier = {run.run_id async for run in listed if run.start_time <= latest.start_time}
        for execution in [*(earlier - {latest.run_id}), latest.run_id]:
            request = DeleteWorkflowExecutionRequest(
                namespace=client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=latest.id, run_id=execution),
            )
            with unless_gone():
                await client.workflow_service.delete_workflow_execution(request)

    async def _delete_the_rest(self, target: _Target, deadline: float) -> None:
        if id := target.tombstone.id:
            if target.latest:
                await self._wait_until_gone(target.latest, deadline)
            for store in self._memories.values():
                memory = RunMemory(store, id)
                await (memory.release() if target.tombstone.keep_memory else memory.erase())
            await asyncio.to_thread(PlannerMemory(self._database).forget, id)
            await Streams(self._database).drop_run(id)
            await RunIndex(self._database, self._connection.place).forget([id])
            forget_trusted(self._connection.settings, id)
            workers.forget(self._connection.settings, workers.own_queue(id))
        await self._ledger.anonymize(target.values.name)
        await target.values.delete()

    async def _wait_until_gone(
        self, deleted: WorkflowExecutionDescription, deadline: float
    ) -> None:
        """Temporal deletes in the background, and the id is not free until it has."""
        while latest := await describe(self._connection, deleted.id):
            if latest.run_id != deleted.run_id:
                raise BadInput(f"The run {deleted.id!r} was resumed meanwhile, so it is kept.")
            if asyncio.get_running_loop().time() > deadline:
                raise BadInput(
                    f"Temporal has not yet deleted the history of {deleted.id!r}. To finish, "
                    f"later: smythe-temporal delete {shlex.quote(deleted.id)}"
                )
            await asyncio.sleep(0.2)


def _ended_before(ended_at: datetime | None, age: timedelta) -> bool:
    return ended_at is not None and datetime.now(UTC) - ended_at >= age
