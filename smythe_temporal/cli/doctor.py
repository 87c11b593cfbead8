"""`doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from smythe_temporal.cli.common import App, AsJson, emit, load_swarm, run_async

commands = typer.Typer()


@commands.command()
def doctor(
    app: App = None,
    task_queue: Annotated[str | None, typer.Option(metavar="Q", help="[default: smythe]")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the cluster, store, database, keys and workers. Exits 1 if a check fails."""
    from smythe_temporal.client.doctor import Finding, examine

    swarm = load_swarm(app)
    findings: list[Finding] = []

    async def check() -> None:
        queue = task_queue or swarm.task_queue
        async for finding in examine(swarm.settings, swarm.toolbox.models, queue):
            findings.append(finding)
            if not as_json:
                emit(f"{finding.level:<8} {finding.check:<10} {finding.text}")

    run_async(check())
    if as_json:
        emit(json.dumps([asdict(finding) for finding in findings]))
    raise typer.Exit(any(finding.level == "failed" for finding in findings))
