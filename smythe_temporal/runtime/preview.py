"""The state of a run from its journal alone: the engine runs through it here, and takes no step."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.engine.scheduler import Scheduler
from smythe_temporal.engine.waits import Waits
from smythe_temporal.nodes.workflow import run_graph
from smythe_temporal.spec.carry import Carry, Signal
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal, Note
from smythe_temporal.spec.node import FailurePolicy, walk
from smythe_temporal.spec.state import RunStatus
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.edits import check_without_a_worker


def preview(carry: Carry, id: str, task_queue: str, values: Values | None = None) -> LiveRun:
    """What an execution that began now would show before its first step.

    It changes `carry`, and runs an event loop of its own, so call it in a thread. An edit that
    no worker has seen is taken in only if the run's `values` are given.
    """
    return _previewed(carry, id, task_queue, values).live


def waits_of(carry: Carry) -> Waits:
    """The waits that `preview` would show, to ask what would become of an event."""
    return _previewed(carry, "", "").waits


def _previewed(carry: Carry, id: str, task_queue: str, values: Values | None = None) -> Scheduler:
    now = datetime.now(UTC)
    live = LiveRun(id, task_queue, upgraded(carry).journal, lambda: now)
    return _run_through(live, carry.inbox, values)


def upgraded(carry: Carry) -> Carry:
    """Brings a journal to this revision. It may run an event loop, as `preview` does."""
    if carry.journal.version == 1:
        _add_ends(carry.journal)
    carry.journal.version = ENGINE_REVISION
    return carry


def _add_ends(journal: Journal) -> None:
    """Revision 1 did not journal a node's end, so a copy is run through, with no second chances."""
    copy = journal.model_copy(update={"version": ENGINE_REVISION, "epoch": 0}, deep=True)
    for node in walk(copy.plan.graph.nodes if copy.plan else []):
        if node.failure_policy == FailurePolicy.SKIP or node.kind == "map":
            node.max_retries = 0
    for record in copy.nodes.values():
        for outcome in record.steps.values():
            outcome.status = "rejected" if outcome.status == "busy" else outcome.status
        for gate in record.gates.values():
            # A map's gate did not show its item in 0.1.0, and would now be asked again.
            asked = gate.question
            if (asked.kind, asked.details, gate.verdict) == ("approval", None, "approve"):
                record.status, record.hands_on = "completed", asked.about
    live = _run_through(_Unending("", "", copy, lambda: datetime.now(UTC)), []).live
    for note in live.take_notes():
        journal.apply(Note(coverage=note.coverage, planned=note.planned, files=note.files))
    for path, record in copy.nodes.items():
        if record.finished:
            journal.apply(Note(end=record.end(path)))


class _Unending(LiveRun):
    def end(self, status: RunStatus, error: str | None = None) -> None:
        """One node's failure must not hide what the others had done."""


class _Loop(asyncio.SelectorEventLoop):
    """Counts its callbacks, to tell when every task is waiting."""

    calls = 0

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        self.calls += 1
        return super().call_soon(callback, *args, context=context)


def _run_through(live: LiveRun, inbox: list[Signal], values: Values | None = None) -> Scheduler:
    scheduler = Scheduler(live)
    scheduler.gates.check_edit = partial(check_without_a_worker, values)
    with asyncio.Runner(loop_factory=_Loop) as runner:
        # Held until the runner cancels them, since a loop refers to its tasks weakly.
        _waiting = runner.run(_drive(scheduler, inbox))
    return scheduler


async def _drive(scheduler: Scheduler, inbox: list[Signal]) -> set[asyncio.Task[Any]]:
    """Returns the tasks that still wait."""
    has_begun = scheduler.live.journal.plan is not None
    scheduler.gates.begin([each for each in inbox if has_begun or each.name != "decide"])
    conducting = asyncio.create_task(run_graph(scheduler)) if has_begun else None
    await _until_all_wait()
    while scheduler.gates.inbox or scheduler.waits.are_due:
        if scheduler.gates.inbox:
            await scheduler.gates.judge_next()
        else:
            scheduler.waits.end_those_due()
        await _until_all_wait()
    if conducting and conducting.done():
        conducting.result()
    return asyncio.all_tasks()


async def _until_all_wait() -> None:
    loop, quiet = asyncio.get_running_loop(), 0
    assert isinstance(loop, _Loop)
    while quiet < 2:
        before = loop.calls
        await asyncio.sleep(0)
        quiet = quiet + 1 if loop.calls == before + 1 else 0
