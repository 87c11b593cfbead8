"""`run`, `plan` and `resume`."""

import shlex
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli import common
from smythe_temporal.cli.common import App, AsJson, Inputs, ModelName, RunId
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import write_file

if TYPE_CHECKING:
    from smythe_temporal.client.handle import AsyncRunHandle

commands = typer.Typer()

Budget = Annotated[
    str | None,
    typer.Option(metavar="USD", help="The most that the run may cost, or `none`. [default: 25]"),
]
Yes = Annotated[
    bool,
    typer.Option(
        "--yes",
        help="Approve the approval nodes that name no approvers or quorum, unless a quote failed.",
    ),
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Hand the run to the shared queue's workers, and return.")
]
NewId = Annotated[str | None, typer.Option(metavar="ID", help="The run's id.")]
Constraints = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Told to every node.")]
Docs = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="The documents to work on, or a .zip.")
]
Reuse = Annotated[
    str | None, typer.Option(metavar="OLD_ID", help="Pay only for what differs from that run.")
]
Sample = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Try it on this many of the documents.")
]
Tenant = Annotated[str, typer.Option(metavar="NAME", help="Whose run and memory it is.")]
TaskQueue = Annotated[str | None, typer.Option(metavar="Q", help="The shared queue, for --detach.")]


@commands.command()
def run(
    graph: Annotated[
        str | None, typer.Argument(metavar="FILE|NAME", help="A file, or a graph's name.")
    ] = None,
    goal: Annotated[str | None, typer.Option(metavar="TEXT", help="Plan a graph for this.")] = None,
    id: NewId = None,
    name: Annotated[str, typer.Option(metavar="TEXT", help="What people call the run.")] = "",
    model: ModelName = None,
    budget: Budget = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calls in flight at once.")
    ] = None,
    inputs: Inputs = None,
    constraint: Constraints = None,
    docs: Docs = None,
    reuse: Reuse = None,
    sample: Sample = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Pay half for calls that can wait up to a day.")
    ] = False,
    review_plan: Annotated[
        bool, typer.Option("--review-plan", help="Wait for a decision on the plan for --goal.")
    ] = False,
    tenant: Tenant = "default",
    yes: Yes = False,
    detach: Detach = False,
    task_queue: TaskQueue = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Run a graph or a goal, and print its output."""
    from smythe_temporal.spec.graph import Task
    from smythe_temporal.spec.graph_file import load_graph
    from smythe_temporal.spec.parsing import parse

    refuse_both(yes, detach)
    if (graph is None) == (goal is None):
        raise BadInput("Give either a graph, as FILE or NAME, or --goal TEXT.")
    if review_plan and graph:
        raise BadInput("--review-plan goes with --goal. To see a graph: smythe-temporal validate")
    swarm = common.load_swarm(app, task_queue)
    work = load_graph(common.graph_path(graph, swarm)) if graph else parse(Task, {"goal": goal})
    given = common.read_inputs(inputs)
    starting = swarm.start_async(
        work,
        id=id,
        name=name,
        model=model,
        max_budget_usd=budget,
        max_concurrency=concurrency or "default",
        inputs=given,
        constraints=constraint or [],
        docs=docs,
        reuse=reuse,
        sample=sample,
        batch=batch,
        review_plan=review_plan,
        tenant=tenant,
        detach=detach,
    )
    follow(starting, app, yes, detach, as_json)


@commands.command()
def plan(
    goal: Annotated[str, typer.Option(metavar="TEXT", help="What the graph must achieve.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save it, to edit and run."),
    ] = None,
    constraint: Constraints = None,
    docs: Docs = None,
    model: ModelName = None,
    budget: Budget = None,
    tenant: Tenant = "default",
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Plan a goal, and show the graph without running it."""
    from smythe_temporal.spec.graph import Task
    from smythe_temporal.spec.graph_file import dump_graph
    from smythe_temporal.spec.parsing import parse
    from smythe_temporal.spec.state import RunFailed

    if output and (output.is_dir() or not output.parent.is_dir()):
        raise BadInput(f"Cannot write {output}. Name a file in a folder that exists.")
    task = parse(Task, {"goal": goal, "constraints": constraint})
    planning = common.load_swarm(app).aplan(
        task, model=model, max_budget_usd=budget, docs=docs, tenant=tenant
    )
    try:
        graph = common.run_async(planning)
    except RunFailed as failure:
        common.say(str(failure))
        raise typer.Exit(1) from None
    common.emit(graph.model_dump_json(exclude_defaults=True) if as_json else str(graph))
    if output:
        write_file(output, dump_graph(graph).encode())
        also = [*(["--docs", str(docs)] if docs else []), *(["--app", app] if app else [])]
        command = shlex.join(["smythe-temporal", "run", str(output), *also])
        common.say(f"Wrote {output}. To run it: {command}")


@commands.command()
def resume(
    id: RunId,
    budget: Budget = None,
    retry_skipped: Annotated[
        bool,
        typer.Option("--retry-skipped", help="Try skipped nodes again, and redo what follows."),
    ] = False,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Let each unfinished reply be this long.")
    ] = None,
    yes: Yes = False,
    detach: Detach = False,
    task_queue: TaskQueue = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a run that crashed, failed or was stopped. Finished work is kept."""
    refuse_both(yes, detach)
    swarm = common.load_swarm(app, task_queue)
    starting = swarm.reopen(id, budget, detach, retry_skipped=retry_skipped, max_tokens=max_tokens)
    follow(starting, app, yes, detach, as_json)


def refuse_both(yes: bool, detach: bool) -> None:
    """Raises `BadInput` for `--yes` with `--detach`."""
    if yes and detach:
        raise BadInput("--yes needs this command to stay until the gates open. Drop --detach.")


def follow(
    starting: "Awaitable[AsyncRunHandle]", app: str | None, yes: bool, detach: bool, as_json: bool
) -> None:
    """Follows a run or hands it over, prints its output or its id, and exits."""
    from smythe_temporal.cli.attached import follow_run, start_detached

    state = common.run_async(start_detached(starting) if detach else follow_run(starting, app, yes))
    if as_json:
        common.emit(state.model_dump_json())
    elif detach or state.status == "completed":
        common.emit(state.id if detach else str(state.output))
    raise typer.Exit(0 if detach or state.status == "completed" else 1)
