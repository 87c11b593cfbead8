"""`doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from smythe_temporal.cli.common import App, AsJson, emit, load_swarm, run_async
from smythe_temporal.spec.errors import BadInput

commands = typer.Typer()


@commands.command()
def doctor(
    app: App = None,
    task_queue: Annotated[str | None, typer.Option(metavar="Q", help="[default: smythe]")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also call each configured model, for a few cents.")
    ] = False,
    model: Annotated[
        list[str] | None, typer.Option(metavar="M", help="With --live: call this one. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the cluster, store, database, keys and workers. Exits 1 if a check fails."""
    from smythe_temporal.client.doctor import CheckResult, examine, try_models

    if model and not live:
        raise BadInput("--model names a model to call, which costs a few cents. Add --live.")
    swarm = load_swarm(app)
    results: list[CheckResult] = []

    def tell(result: CheckResult) -> None:
        results.append(result)
        if not as_json:
            emit(f"{result.level:<8} {result.check:<10} {result.text}")

    async def check() -> None:
        queue = task_queue or swarm.task_queue
        async for result in examine(swarm.settings, swarm.toolbox.models, queue):
            tell(result)
        if live:
            async for result in try_models(swarm.toolbox, model or ()):
                tell(result)

    run_async(check())
    if as_json:
        emit(json.dumps([asdict(result) for result in results]))
    raise typer.Exit(any(result.level == "failed" for result in results))
