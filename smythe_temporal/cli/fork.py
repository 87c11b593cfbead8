"""`fork`."""

from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli import common, run
from smythe_temporal.cli.common import App, AsJson, Inputs, ModelName, RunId

if TYPE_CHECKING:
    from smythe_temporal.client.submission import RunOptions

commands = typer.Typer()


@commands.command()
def fork(
    old: RunId,
    node: Annotated[
        str, typer.Option("--from", metavar="NODE", help="It runs again, with all after it.")
    ],
    graph: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="A changed graph for the new run.")
    ] = None,
    id: run.NewId = None,
    name: Annotated[str, typer.Option(metavar="TEXT", help="What people call the run.")] = "",
    model: ModelName = None,
    budget: Annotated[
        str | None, typer.Option(metavar="USD", help="The new run's own. The old one's by default.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calls in flight at once.")
    ] = None,
    inputs: Inputs = None,
    constraint: run.Constraints = None,
    docs: run.Docs = None,
    reuse: Annotated[
        str | None, typer.Option(metavar="OLD_ID", help="Pay only for what differs from that run.")
    ] = None,
    batch: Annotated[
        bool | None, typer.Option("--batch/--no-batch", help="As the old run had it, by default.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="The old run's.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what it would keep and repeat.")
    ] = False,
    yes: run.Yes = False,
    detach: run.Detach = False,
    task_queue: run.TaskQueue = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Start a new run that keeps an old one's work, but for a node and what comes after it."""
    from smythe_temporal.spec.graph_file import load_graph

    run.refuse_both(yes, detach)
    swarm = common.load_swarm(app, task_queue)
    work = load_graph(common.graph_path(graph, swarm)) if graph else None
    options: RunOptions = {
        "id": id,
        "name": name,
        "model": model,
        "max_budget_usd": budget,
        "max_concurrency": concurrency or "default",
        "inputs": common.read_inputs(inputs),
        "constraints": constraint or [],
        "docs": docs,
        "reuse": reuse,
        "detach": detach,
    }
    if tenant:
        options["tenant"] = tenant
    if batch is not None:
        options["batch"] = batch
    shown = common.run_async(swarm.preview_fork_async(old, node, work, **options))
    if dry_run:
        return common.emit(shown.model_dump_json() if as_json else str(shown))
    common.say(str(shown))
    return run.follow(swarm.fork_async(old, node, work, **options), app, yes, detach, as_json)
