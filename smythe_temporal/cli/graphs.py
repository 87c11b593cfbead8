"""`validate` and `init`."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli import common
from smythe_temporal.cli.common import App, AsJson, Inputs, ModelName, emit, say
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.spec.request import Plan

commands = typer.Typer()

SCHEMA_FILE = "graph.schema.json"
SAMPLE_ROOM = "data-room"


@commands.command()
def validate(
    graph: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A file, or a graph's name.")],
    model: ModelName = None,
    inputs: Inputs = None,
    app: App = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid chart.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a graph, and show its tree and the most that it can cost. Needs no key."""
    from smythe_temporal.planning.estimate import worst_case
    from smythe_temporal.spec.graph_file import load_graph
    from smythe_temporal.spec.request import RunRequest
    from smythe_temporal.worker.compiling import make_plan

    swarm = common.load_swarm(app)
    loaded, given = load_graph(common.graph_path(graph, swarm)), common.read_inputs(inputs)
    unset = [name for name, text in loaded.inputs.items() if text is None and name not in given]
    toolbox = swarm.toolbox
    no_model = not (model or loaded.model or toolbox.models.has_default)
    request = RunRequest(
        graph=loaded,
        inputs={**dict.fromkeys(unset, ""), **given},
        model="offline" if no_model else model,
    )
    plan = make_plan(request, toolbox)
    cost = None if no_model and "offline" in plan.prices else worst_case(plan)
    if as_json:
        usd = None if cost is None else float(cost)
        emit(json.dumps({"nodes": len(loaded.nodes), "worst_case_usd": usd, "needs_inputs": unset}))
    elif mermaid:
        emit(loaded.to_mermaid())
    else:
        emit(str(plan.graph))
        emit("Worst case: name a model with --model to see it." if no_model else _cost_line(plan))
        if unset:
            emit(f"Inputs to give, whose text is not counted above: {', '.join(unset)}")


def _cost_line(plan: "Plan") -> str:
    from smythe_temporal.planning.estimate import open_ended, worst_case
    from smythe_temporal.spec.base import dollars

    if growing := open_ended(plan):
        cap = "Set a budget." if plan.budget_usd is None else f"It is {dollars(plan.budget_usd)}."
        return (
            f"Worst case: the budget, since the calls of {growing[0]!r} are not known ahead. {cap}"
        )
    if (cost := worst_case(plan)) is None:
        unpriced = ", ".join(model for model, price in plan.prices.items() if not price)
        return f"Worst case: unknown, since {unpriced} has no price. Give one under `prices`."
    budget = "" if plan.budget_usd is None else f" The budget is {dollars(plan.budget_usd)}."
    return f"Worst case: {dollars(cost)} on {', '.join(plan.prices) or 'no model'}.{budget}"


@commands.command()
def init(name: Annotated[str, typer.Argument(help="A shipped graph.")] = "acquisition") -> None:
    """Copy a shipped graph here to edit, with a schema that gives editors completion."""
    from smythe_temporal.spec.graph_file import file_schema, load_graph
    from smythe_temporal.spec.node import walk
    from smythe_temporal.spec.shipped import named_graph, shipped_folder

    source = named_graph(name)
    nodes = list(walk(load_graph(source).nodes))
    folders = (
        [shipped_folder("activities")] if any(node.kind == "activity" for node in nodes) else []
    )
    if any(node.needs_documents for node in nodes) and not Path(SAMPLE_ROOM).exists():
        folders.append(source.with_name(SAMPLE_ROOM))
    for path in (source, *folders):
        if Path(path.name).exists():
            raise BadInput(f"{path.name} is already here. Move it, or run init in another folder.")
    try:
        shutil.copyfile(source, source.name)
        Path(SCHEMA_FILE).write_text(json.dumps(file_schema(), indent=1) + "\n", "utf-8")
        for folder in folders:
            shutil.copytree(folder, folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    except OSError as error:
        raise BadInput(f"Cannot write here: {error.strerror}. Use another folder.") from None
    written = [source.name, SCHEMA_FILE, *(f"{folder.name}/" for folder in folders)]
    say(f"Wrote {', '.join(written)}. The top of {source.name} says how to run it.")
