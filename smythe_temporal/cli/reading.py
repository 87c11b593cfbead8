"""`status`, `list` and `result`. None of them needs a worker."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from smythe_temporal.cli.common import AsJson, RunId, connected, emit, say
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.runtime.connection import Connection

commands = typer.Typer()

Status = Literal[
    "running", "waiting", "completed", "failed", "rejected", "cancelled", "over_budget"
]


@commands.command()
def status(id: RunId, as_json: AsJson = False) -> None:
    """Show a run's nodes, spend and open gates, and why it is not moving."""
    from smythe_temporal.cli.display import overview
    from smythe_temporal.client.reading import state_of

    state = connected(lambda connection: state_of(connection, id))
    emit(state.model_dump_json() if as_json else overview(state))


@commands.command("list")
def list_(
    status: Annotated[Status | None, typer.Option(help="Only the runs in this state.")] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from smythe_temporal.cli.display import columns, spend
    from smythe_temporal.client.reading import list_runs

    states = connected(lambda connection: list_runs(connection, status))
    if as_json:
        emit(json.dumps([state.model_dump(mode="json", exclude={"nodes"}) for state in states]))
        return
    rows = [
        [
            state.id,
            state.status,
            f"{state.started_at:%Y-%m-%d %H:%M}",
            spend(state.model_copy(update={"unpriced_models": []})),
            ", ".join(gate.gate for gate in state.waiting_for),
        ]
        for state in states
    ]
    if rows:
        emit("\n".join(columns([["ID", "STATUS", "STARTED (UTC)", "COST", "WAITING AT"], *rows])))
    else:
        say(f"There are no {status or ''} runs.".replace("  ", " "))


@commands.command()
def result(
    id: RunId,
    node: Annotated[str | None, typer.Option(metavar="N", help="One node's output.")] = None,
    gate: Annotated[str | None, typer.Option(metavar="G", help="What a gate asks about.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's output."""
    from smythe_temporal.client import results, steering
    from smythe_temporal.client.reading import state_of

    async def read(connection: "Connection") -> str:
        state = await state_of(connection, id)
        if gate:
            state.output = await results.shown_at(
                connection, state, steering.open_gate(state, gate)
            )
        elif node:
            outputs = [each.output or "" for each in results.sources_of(state, node)]
            state.output = await connection.store.of(id).join(outputs, "\n\n")
        elif state.status != "completed":
            raise BadInput(
                f"The run {id!r} is {state.status}, so it has no output. "
                "Read a finished node with --node N."
            )
        return state.model_dump_json() if as_json else str(state.output)

    emit(connected(read))
