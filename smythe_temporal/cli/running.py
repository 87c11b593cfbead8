"""`run` and `resume`."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli import common
from smythe_temporal.cli.common import App, AsJson, Inputs, ModelName, RunId
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.client.handle import AsyncRunHandle

commands = typer.Typer()

Budget = Annotated[
    str | None, typer.Option(metavar="USD", help="The most that the whole run may cost.")
]
Yes = Annotated[
    bool, typer.Option("--yes", help="Approve the approval nodes that name no approvers or quorum.")
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Hand the run to the shared queue's workers, and return.")
]
TaskQueue = Annotated[str | None, typer.Option(metavar="Q", help="The shared queue, for --detach.")]


@commands.command()
def run(
    graph: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A file, or a shipped graph.")],
    id: Annotated[str | None, typer.Option(metavar="ID", help="The run's id.")] = None,
    model: ModelName = None,
    budget: Budget = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calls in flight at once.")
    ] = None,
    inputs: Inputs = None,
    constraint: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Told to every node.")
    ] = None,
    yes: Yes = False,
    detach: Detach = False,
    task_queue: TaskQueue = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Run a graph, and print its output."""
    from smythe_temporal.spec.graph_file import load_graph

    _refuse_both(yes, detach)
    work, given = load_graph(common.graph_path(graph)), common.read_inputs(inputs)
    swarm = common.load_swarm(app)
    swarm.task_queue = task_queue or swarm.task_queue
    starting = swarm.start_async(
        work,
        id=id,
        model=model,
        max_budget_usd=budget,
        max_concurrency=concurrency or "default",
        inputs=given,
        constraints=constraint or [],
        detach=detach,
    )
    _follow(starting, app, yes, detach, as_json)


@commands.command()
def resume(
    id: RunId,
    budget: Budget = None,
    yes: Yes = False,
    detach: Detach = False,
    task_queue: TaskQueue = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a run that crashed, failed or was stopped. Finished work is kept."""
    _refuse_both(yes, detach)
    swarm = common.load_swarm(app)
    swarm.task_queue = task_queue or swarm.task_queue
    _follow(swarm.reopen(id, budget, detach), app, yes, detach, as_json)


def _refuse_both(yes: bool, detach: bool) -> None:
    if yes and detach:
        raise BadInput("--yes needs this command to stay until the gates open. Drop --detach.")


def _follow(
    starting: "Awaitable[AsyncRunHandle]", app: str | None, yes: bool, detach: bool, as_json: bool
) -> None:
    from smythe_temporal.cli.attending import attend, hand_over

    state = common.run_async(hand_over(starting) if detach else attend(starting, app, yes))
    if as_json:
        common.emit(state.model_dump_json())
    elif detach or state.status == "completed":
        common.emit(state.id if detach else str(state.output))
    raise typer.Exit(0 if detach or state.status == "completed" else 1)
