"""Lets work wind up in its own way when `asyncio.run` ends, which cancels every task at once.

Temporal's workers cannot take that: they drop calls in flight, and can hang the process's exit.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

Work = Coroutine[Any, Any, Any]


@dataclass
class _Shelter:
    wind_up: Callable[[], None]
    is_open: bool = True
    loop_is_ending: bool = False

    def close(self, _: object) -> None:
        self.is_open = False
        for task in asyncio.all_tasks() if self.loop_is_ending else ():
            if isinstance(task, _ShelteredTask) and task.shelter is self:
                task.cancel()


_shelter: ContextVar[_Shelter | None] = ContextVar("shelter", default=None)


class _ShelteredTask(asyncio.Task[Any]):
    """Only whoever is ending a loop deals with its tasks while it stands still."""

    shelter: _Shelter

    def cancel(self, msg: Any = None) -> bool:
        if self.get_loop().is_running() or not self.shelter.is_open:
            return super().cancel(msg)
        self.shelter.loop_is_ending = True
        self.shelter.wind_up()
        return False

    def cancelled(self) -> bool:
        """Or asyncio would log the exceptions with which these tasks tell each other to stop."""
        ended = self.shelter.loop_is_ending and not self.get_loop().is_running()
        return ended or super().cancelled()


@dataclass
class _TaskFactory:
    earlier: Any

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        if shelter := _shelter.get():
            task = _ShelteredTask(work, loop=loop, **options)
            task.shelter = shelter
            return task
        if self.earlier:
            return self.earlier(loop, work, **options)
        return asyncio.Task(work, loop=loop, **options)


def sheltered(work: Work, wind_up: Callable[[], None] = lambda: None) -> asyncio.Task[Any]:
    """The loop's end calls `wind_up`, and spares `work` and its tasks until it returns."""
    loop, shelter, context = asyncio.get_running_loop(), _Shelter(wind_up), copy_context()
    if not isinstance(loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(loop.get_task_factory()))
    context.run(_shelter.set, shelter)
    task = context.run(loop.create_task, work)
    task.add_done_callback(shelter.close)
    return task
