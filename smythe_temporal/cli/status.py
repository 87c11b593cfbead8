"""`status`, `list`, `result`, `outcomes` and `report`. None of them needs a worker."""

import json
import re
from collections import Counter
from contextlib import suppress
from mimetypes import guess_extension
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from smythe_temporal.cli.common import AsJson, RunId, columns, connected, emit, say
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import write_file

if TYPE_CHECKING:
    from smythe_temporal.runtime.connection import Connection
    from smythe_temporal.spec.provider import Image


commands = typer.Typer()

Status = Literal[
    "running", "waiting", "paused", "completed", "failed", "rejected", "cancelled", "over_budget"
]


@commands.command()
def status(id: RunId, as_json: AsJson = False) -> None:
    """Show a run's nodes, spend and open gates, and why it is not moving."""
    from smythe_temporal.cli.display import overview
    from smythe_temporal.client.status import state_of

    state = connected(lambda connection: state_of(connection, id))
    emit(state.model_dump_json() if as_json else overview(state))


@commands.command("list")
def list_(
    status: Annotated[Status | None, typer.Option(help="Only the runs in this state.")] = None,
    search: Annotated[
        str, typer.Option(metavar="WORDS", help="In the name, goal or id, or who started it.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from smythe_temporal.cli.display import spend, with_gaps
    from smythe_temporal.client.listing import list_runs

    states = connected(lambda connection: list_runs(connection, status, search))
    if as_json:
        emit(json.dumps([state.model_dump(mode="json", exclude={"nodes"}) for state in states]))
        return
    rows = [
        [
            state.id,
            state.status + with_gaps(state),
            f"{state.started_at:%Y-%m-%d %H:%M}",
            spend(state.model_copy(update={"unpriced_models": []})),
            ", ".join([*(g.gate for g in state.waiting_for), *(w.node for w in state.waits)][:20]),
            state.started_by,
            state.name,
        ]
        for state in states
    ]
    if rows:
        heads = ["ID", "STATUS", "STARTED (UTC)", "COST", "WAITING AT", "BY", "NAME"]
        emit("\n".join(columns([heads, *rows])))
    elif search:
        say("No run matches. Try fewer words.")
    else:
        say(f"There are no {status or ''} runs.".replace("  ", " "))


@commands.command()
def result(
    id: RunId,
    node: Annotated[str | None, typer.Option(metavar="N", help="One node's output.")] = None,
    gate: Annotated[str | None, typer.Option(metavar="G", help="What a gate asks about.")] = None,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="What that node sent, and was answered.")
    ] = False,
    images: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where images go. [default: ID-images]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's output, and write its images to files."""
    from smythe_temporal.cli.display import coverage
    from smythe_temporal.client import control, results
    from smythe_temporal.client.status import state_of
    from smythe_temporal.spec.coverage import Quotes

    if transcript:
        if gate or not node:
            raise BadInput("A transcript is one node's. Name it with --node N.")
        return _print_transcript(id, node, as_json)

    async def read(connection: "Connection") -> str:
        state = await state_of(connection, id)
        if gate:
            asked = control.open_gate(state, gate)
            state.output = await results.shown_at(connection, state, asked)
            state.quotes = asked.quotes or Quotes()
        elif node:
            state.quotes = Quotes()  # they are another text's
            outputs = [each.output or "" for each in results.sources_of(state, node)]
            state.output = await connection.store.of(id).join(outputs, "\n\n")
        elif state.status != "completed":
            raise BadInput(
                f"The run {id!r} is {state.status}, so it has no output. "
                "Read a finished node with --node N."
            )
        drawn = {} if gate else await results.images_of(state, connection.store.of(id))
        wanted = {name: each for name, each in drawn.items() if node in (None, name)}
        _write_images(wanted, images or Path(f"{_file_name(id)}-images"))
        if state.gaps or state.quotes.failed or state.quotes.untraced:
            say("\n".join(coverage(state)))
        return state.model_dump_json() if as_json else str(state.output)

    return emit(connected(read))


def _print_transcript(id: str, node: str, as_json: bool) -> None:
    from pydantic_core import to_json

    from smythe_temporal.client.status import state_of
    from smythe_temporal.client.transcript import as_text, transcript_of

    async def read(connection: "Connection") -> str:
        state = await state_of(connection, id)
        calls = await transcript_of(connection, state, node)
        if inside := [each.id for each in state.nodes if each.id.startswith(f"{node}/")]:
            say(f"The nodes inside it have transcripts of their own, as in --node {inside[0]}")
        elif not calls:
            say(f"Node {node!r} has made no call.")
        return to_json(calls).decode() if as_json else as_text(calls)

    emit(connected(read))


@commands.command()
def outcomes(tenant: Annotated[str, typer.Option(metavar="NAME")] = "default") -> None:
    """Print what the planner remembers of past runs, as JSON Lines."""
    from smythe_temporal.planning.outcomes import PlannerMemory

    for run in reversed(PlannerMemory().runs(tenant)):
        emit(run.model_dump_json())


def _write_images(by_node: "dict[str, list[Image]]", folder: Path) -> None:
    taken: Counter[str] = Counter()
    for node, images in by_node.items():
        for image in images:
            taken[(name := _file_name(node)).casefold()] += 1
            number = f"~{taken[name.casefold()]}".removesuffix("~1")
            path = folder / f"{name}{number}{guess_extension(image.media_type) or '.bin'}"
            with suppress(OSError):  # the write says what is wrong
                folder.mkdir(parents=True, exist_ok=True)
            write_file(path, image.data)
            say(f"Wrote {path}")


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name)[-100:]


@commands.command()
def report(
    id: RunId,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Ends in .html, .docx, .md or .json; for rows, .csv or .xlsx.",
        ),
    ],
    node: Annotated[
        str | None, typer.Option(metavar="ID", help="This node's table or text, not the last.")
    ] = None,
) -> None:
    """Write a run's memo, sources, coverage, decisions and cost to a file."""
    from smythe_temporal.reports import write_report

    connected(lambda connection: write_report(connection, id, output, node))
    say(f"Wrote {output.absolute()}")
