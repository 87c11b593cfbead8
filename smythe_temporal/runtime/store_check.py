"""Keeps a worker off a run whose values are in another store, which it would split between two.

One store may be mounted at different paths, so it is known by what it holds and not by its name.
"""

from collections.abc import Sequence
from typing import Any

from temporalio import activity, worker

from smythe_temporal.engine.workflow import ENGINE_MEMO
from smythe_temporal.runtime.seals import REMEMBERED
from smythe_temporal.spec.lifecycle import Begin
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Store
from smythe_temporal.worker.begin import LATEST


class StoreCheck(worker.Interceptor):
    """Fails a task that should find the run's values and does not, so that another worker can."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._found: set[str | None] = set()
        """The executions whose values it has found."""

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Checked(next, self)

    async def holds(self, run_id: str, execution: str | None) -> bool:
        """Tells whether the store has anything of the run."""
        if execution not in self._found:
            values = self._store.of(run_id)
            if not (await values.read(LATEST) or await values.last_written()):
                return False
            if len(self._found) > REMEMBERED:
                self._found.clear()
            self._found.add(execution)
        return True

    async def require(self, run_id: str, execution: str | None) -> None:
        """Raises unless the store `holds` the run."""
        if not await self.holds(run_id, execution):
            raise StoreError(
                f"The run's values are not in a worker's store, {self._store.location}. "
                "Set SMYTHE_STORE to the same for every worker and client of a run."
            )


class _Checked(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, check: StoreCheck) -> None:
        super().__init__(next)
        self._check = check

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        run = (info.workflow_id or "", info.workflow_run_id)
        if not await self._check.holds(*run) and await _has_values(input.args, *run):
            await self._check.require(*run)
        return await super().execute_activity(input)


async def _has_values(args: Sequence[Any], run_id: str, execution: str | None) -> bool:
    """Tells whether some store must hold the run by now. One of 0.1.1 may have no values at all."""
    if args and isinstance(begin := args[0], Begin):
        request = begin.request if isinstance(begin.request, dict) else {}
        is_uploaded = isinstance(docs := request.get("docs"), dict) and bool(
            docs or request.get("about")
        )
        return begin.generation > 0 or is_uploaded or bool(request.get("reuse"))
    run = await activity.client().get_workflow_handle(run_id, run_id=execution).describe()
    return ENGINE_MEMO in run.raw_info.memo.fields
