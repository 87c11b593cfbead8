"""`validate` and `init`."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from smythe_temporal.cli import common
from smythe_temporal.cli.common import App, AsJson, Inputs, ModelName, emit, say
from smythe_temporal.cli.run import Budget, Docs, Reuse, Sample, Tenant
from smythe_temporal.spec.errors import BadInput

commands = typer.Typer()

SCHEMA_FILE = "graph.schema.json"
SAMPLE_ROOM = "data-room"


@commands.command()
def validate(
    graph: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A file, or a graph's name.")],
    model: ModelName = None,
    inputs: Inputs = None,
    docs: Docs = None,
    reuse: Reuse = None,
    sample: Sample = None,
    budget: Budget = None,
    tenant: Tenant = "default",
    app: App = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid chart.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a graph, and show its tree and what it would read and cost. Needs no key."""
    from smythe_temporal.client.estimating import plan_of
    from smythe_temporal.client.submission import RunOptions
    from smythe_temporal.spec.graph_file import load_graph

    swarm = common.load_swarm(app)
    loaded = load_graph(common.graph_path(graph, swarm))
    options = RunOptions(
        model=model,
        inputs=common.read_inputs(inputs),
        docs=docs,
        reuse=reuse,
        sample=sample,
        max_budget_usd=budget,
        tenant=tenant,
    )
    plan, _ = plan_of(loaded, options, swarm.toolbox)
    if mermaid and not as_json:
        emit(loaded.to_mermaid())
        return
    estimate = common.run_async(swarm.estimate_async(loaded, **options))
    emit(estimate.model_dump_json() if as_json else "\n".join([str(plan.graph), *estimate.lines()]))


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
