"""Stays with a run: shows its progress, puts its questions, and says how it ended."""

import asyncio
import shlex
import sys
from collections.abc import Awaitable
from contextlib import nullcontext

from rich.console import Console

from smythe_temporal.cli import display
from smythe_temporal.cli.asking import Asker
from smythe_temporal.cli.common import say, settle_memory
from smythe_temporal.cli.progress import Lines, Progress, Table
from smythe_temporal.client.following import changes
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.spec.state import RunState


async def hand_over(starting: Awaitable[AsyncRunHandle]) -> RunState:
    state = await (await starting).status()
    news = "Handed over." if state.is_open else f"It has already ended: {state.status}."
    say(f"{news} To see it: smythe-temporal status {shlex.quote(state.id)}")
    return state


async def attend(starting: Awaitable[AsyncRunHandle], app: str | None, yes: bool) -> RunState:
    on_terminal = sys.stderr.isatty()
    with Console(stderr=True).status("Checking and starting") if on_terminal else nullcontext():
        handle = await starting
    settle_memory()
    resume = shlex.join(["smythe-temporal", "resume", handle.id, *(["--app", app] if app else [])])
    progress = Table(handle.id) if on_terminal else Lines(handle.id)
    watching = asyncio.create_task(_watch(handle, progress, yes))
    ending = asyncio.create_task(handle.wait())
    try:
        await asyncio.wait([watching, ending], return_when=asyncio.FIRST_COMPLETED)
        if not ending.done() and watching.result():
            await _stop(ending)
            state = await handle.status()
            await handle.leave()
        else:
            state = await ending
    except asyncio.CancelledError:
        await _stop(ending)
        await _stop(watching)
        progress.close()
        say("Stopping once the calls in flight end, in 10 s at most. Ctrl-C again drops them.")
        say(f"The run is kept. To go on: {resume}")
        await handle.leave()
        raise
    await _stop(watching)
    progress.show(state)
    progress.close()
    say(display.ending(state, resume))
    return state


async def _watch(handle: AsyncRunHandle, progress: Progress, yes: bool) -> bool:
    """True once the run can go no further, because `--yes` has declined a gate."""
    async with handle.connection() as connection:
        asker = Asker(handle, connection, progress, yes)
        try:
            async for state in changes(connection, handle.id):
                progress.show(state)
                await asker.see(state)
                if asker.is_held_up(state):
                    return True
        except Exception as error:
            say(f"The run goes on, but cannot be shown ({error!r}). Use: smythe-temporal status")
        finally:
            asker.stop()
    return False


async def _stop(task: asyncio.Task[object]) -> None:
    task.cancel()
    await asyncio.wait([task])
