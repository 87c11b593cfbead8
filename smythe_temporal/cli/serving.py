"""`worker` and `server`."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from smythe_temporal.cli.common import App, load_swarm, run_async, say, settle_memory

commands = typer.Typer()


@commands.command()
def worker(
    app: App = None,
    task_queue: Annotated[str | None, typer.Option(metavar="Q", help="[default: smythe]")] = None,
    docs_root: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Runs may read the folders under this.")
    ] = None,
    max_calls: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calls in flight per provider.")
    ] = None,
    max_budget: Annotated[
        str | None, typer.Option(metavar="USD", help="A cap on every run's budget.")
    ] = None,
    drain: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long calls may take on SIGTERM.")
    ] = 600,
    health: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Answer HTTP probes while polling.")
    ] = None,
) -> None:
    """Take runs from the shared queue until told to stop."""
    from smythe_temporal.runtime.health import answering_probes

    swarm = load_swarm(app)
    swarm.task_queue = task_queue or swarm.task_queue

    async def serve() -> None:
        async with swarm.worker(max_calls, max_budget, drain, docs_root), answering_probes(health):
            settle_memory()
            say(f"Taking runs from the queue {swarm.task_queue!r}.")
            await _until_interrupted()
            say("Finishing the calls in flight. A second signal drops them.")

    run_async(serve())


@commands.command()
def server(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="For clients.")] = 7233,
    ui_port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="[default: port + 1000]")
    ] = None,
) -> None:
    """Keep the embedded server up, with Temporal's web UI."""
    from smythe_temporal.runtime.connection import standing_server
    from smythe_temporal.runtime.settings import Settings

    async def serve() -> None:
        async with standing_server(Settings.from_environment(), port, ui_port) as ui:
            say(f"Temporal is at 127.0.0.1:{port}, and its web UI at http://127.0.0.1:{ui}")
            await _until_interrupted()

    run_async(serve())


async def _until_interrupted() -> None:
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
