"""From what a caller passes to the request that a run starts with."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict

from smythe_temporal.client.evidence import Files
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph, Task
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.parsing import parse, refuse
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.spec.shipped import named_graph
from smythe_temporal.spec.validation import graph_mistakes

Amount = float | Decimal | str
Work = Task | ExecutionGraph | str | None
"""A text names a shipped graph or one of the Swarm's. None is the file of `Swarm.from_yaml`."""


class RunOptions(TypedDict, total=False):
    """What one run may set, ahead of its file and its Swarm."""

    id: str | None
    inputs: Mapping[str, str]
    constraints: Iterable[str]
    docs: str | Path | Files | None
    """A folder, or files by name, which this process puts into the store."""
    reuse: str | None
    """The id of a run whose model replies are taken where the request is the same."""
    model: str | None
    max_budget_usd: Amount | None
    max_concurrency: Concurrency
    tenant: str
    review_plan: bool
    stream: bool
    untrusted: bool
    """Someone else wrote the graph or goal, so each tool or activity that acts opens a gate."""
    detach: bool
    """Hand the run to the workers of the shared queue."""


def request_for(
    work: Work, options: Mapping[str, Any], own_graphs: Mapping[str, Path] = {}
) -> RunRequest:
    """Returns the request for this work. A graph that is given by name travels whole."""
    fields = {key: value for key, value in options.items() if key not in ("id", "detach", "reuse")}
    if isinstance(docs := fields.get("docs"), Mapping):
        fields["docs"] = {}  # filled in once there is a store to put them into
    elif docs is not None:
        fields["docs"] = str(Path(docs).expanduser().resolve())
    if isinstance(work, Task):
        constraints = [*work.constraints, *fields.get("constraints", ())]
        return parse(RunRequest, {**fields, "goal": work.goal, "constraints": constraints})
    if work is None:
        raise BadInput("There is nothing to run. Pass a Task or a graph, or use Swarm.from_yaml.")
    graph = load_graph(named_graph(work, own_graphs)) if isinstance(work, str) else work
    refuse(graph_mistakes(graph))
    return parse(RunRequest, {**fields, "graph": graph})


def run_id(given: str | None, kind: str = "run") -> str:
    if given is None:
        return f"{kind}-{datetime.now():%Y%m%d}-{secrets.token_hex(4)}"
    if not 0 < len(given) <= 200 or not given.isprintable():
        raise BadInput(f"The id {given[:40]!r} must be 1 to 200 printable characters.")
    return given
