"""What a caller passes, made into the request that a run starts with, and its documents."""

import asyncio
import getpass
import secrets
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from smythe_temporal.client.quotes import room_of
from smythe_temporal.client.results import executions_of
from smythe_temporal.client.status import state_of
from smythe_temporal.documents.activities import digests_in
from smythe_temporal.documents.spec import Batches, Snapshot
from smythe_temporal.nodes.map.node import MapNode
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import read_file
from smythe_temporal.spec.graph import Concurrency, ExecutionGraph, Task
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.parsing import parse, refuse
from smythe_temporal.spec.request import Docs, RunRequest
from smythe_temporal.spec.shipped import named_graph
from smythe_temporal.spec.validation import graph_mistakes
from smythe_temporal.spec.values import Ref
from smythe_temporal.storage.values import Values

Amount = float | Decimal | str
Work = Task | ExecutionGraph | str | None
"""A text names a shipped graph or one of the Swarm's. None is the file of `Swarm.from_yaml`."""
Files = Mapping[str, Path | Callable[[], bytes]]
"""Documents by name: each a path, or a function that returns its bytes."""


class RunOptions(TypedDict, total=False):
    """What one run may set, ahead of its file and its Swarm."""

    id: str | None
    name: str
    """What people call the run, in lists, searches and reports."""
    started_by: str
    """Who is shown to have started it. By default, this account."""
    inputs: Mapping[str, str]
    constraints: Iterable[str]
    docs: str | Path | Files | None
    """A folder, a ZIP archive, or files by name, which this process puts into the store."""
    reuse: str | None
    """The id of a run whose model replies are taken where the request is the same."""
    sample: int | None
    """Each map over the documents reads only this many, and the run says so."""
    batch: bool
    """Model calls that are ready together wait up to a day for a batch, at half price."""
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


class QuestionOptions(TypedDict, total=False):
    """What a question may set. Its tenant is that of the run which it is about."""

    model: str | None
    """The run's own, when left out."""
    max_budget_usd: Amount | None
    """$5, when left out."""
    started_by: str
    detach: bool


def request_for(
    work: Work, options: Mapping[str, Any], own_graphs: Mapping[str, Path] = {}
) -> RunRequest:
    """Returns the request for this work. A graph that is given by name travels whole."""
    fields = {key: value for key, value in options.items() if key not in ("id", "detach", "reuse")}
    with suppress(KeyError, OSError):  # an account may have no name
        fields.setdefault("started_by", getpass.getuser())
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
    maps = (node for node in walk(graph.nodes) if isinstance(node, MapNode))
    if fields.get("sample") and not any(node.is_sampled for node in maps):
        raise BadInput("There is nothing to sample: no map reads the documents. Drop --sample.")
    return parse(RunRequest, {**fields, "graph": graph})


def run_id(given: str | None, kind: str = "run") -> str:
    """Returns the id that was given, once it is checked, or else a new one."""
    if given is None:
        return f"{kind}-{datetime.now():%Y%m%d}-{secrets.token_hex(4)}"
    if not 0 < len(given) <= 200 or not given.isprintable():
        raise BadInput(f"The id {given[:40]!r} must be 1 to 200 printable characters.")
    return given


async def uploaded(values: Values, files: Files) -> dict[str, Ref]:
    """Puts documents among a run's values, one at a time, and ignores litter as a folder would."""
    from smythe_temporal.documents.files import LEFT_OUT, TooLarge, is_litter

    stored = {}
    for name, file in files.items():
        if is_litter(name):
            continue
        read = file if callable(file) else partial(read_file, Path(file))
        try:
            data = await asyncio.to_thread(read)
        except TooLarge as error:
            mark = await values.put(str(error.size).encode(), LEFT_OUT)
            stored[name] = mark.model_copy(update={"size": error.size})
        else:
            stored[name] = await values.put(data, "application/octet-stream")
    return stored


async def require_documents(docs: Docs | None) -> None:
    """Raises `BadInput` for a folder that holds no documents."""
    if isinstance(docs, str):
        from smythe_temporal.documents import list_files

        if not (listing := await asyncio.to_thread(list_files, docs)).files:
            skipped = listing.skipped
            why = skipped[0].problems[0] if skipped else "Name the folder that does."
            raise BadInput(f"{docs} holds no documents. {why}")


async def require_same_documents(connection: Connection, run_id: str, docs: Docs | None) -> None:
    """Raises `BadInput` if a file was added, removed or changed since the run copied them.

    A request names only the folder, so the same request does not mean the same documents.
    """
    from smythe_temporal.documents.folder import digests_of

    # A folder that only the workers can see cannot be compared.
    if docs is None or (isinstance(docs, str) and not Path(docs).exists()):
        return
    if (earlier := await digests_taken_in(connection, run_id)) is None:
        return
    if isinstance(docs, str):
        now = await asyncio.to_thread(digests_of, docs)
    else:
        now = {name: file.ref for name, file in docs.items()}
    if changed := {name for name, _ in now.items() ^ earlier.items()}:
        name = min(now.keys() ^ earlier.keys() or changed)
        how = "is gone" if name not in now else "differs" if name in earlier else "is new"
        change = f"{name!r} {how}"
        raise BadInput(
            f"The run {run_id!r} exists, but its documents have changed since: {change}. To read "
            "them as they are now, and pay only for what differs, choose another --id and add: "
            f"--reuse {shlex.quote(run_id)}"
        )


async def digests_taken_in(connection: Connection, run_id: str) -> dict[str, str] | None:
    """Returns the SHA-256 of each file that a run has copied, or None if it has yet to."""
    values = connection.store.of(run_id)
    for execution in reversed(await executions_of(connection, run_id)):
        for step in execution.steps.values():
            if step.activity == Snapshot.activity and step.outcome and step.outcome.status == "ok":
                return await digests_in(values, Batches.model_validate(step.outcome.result))
    # Temporal may have dropped that part of the history.
    async with room_of(connection, await state_of(connection, run_id)) as room:
        digests = room.digests() if room else None
    if room and digests is None:
        raise BadInput(
            f"The run {run_id!r} exists, and no longer records whether these are its documents. "
            f"Choose another --id, or go on with it: smythe-temporal resume {shlex.quote(run_id)}"
        )
    return digests
