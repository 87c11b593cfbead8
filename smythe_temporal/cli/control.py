"""`approve`, `reject`, `revise`, `answer`, `cancel`, `delete` and `spend`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from smythe_temporal.cli.common import (
    App,
    AsJson,
    RunId,
    columns,
    connected,
    emit,
    load_swarm,
    read_text,
    run_async,
    say,
)
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.runtime.connection import Connection
    from smythe_temporal.spec.gates import Choice
    from smythe_temporal.spec.retention import Deletion
    from smythe_temporal.spec.state import RunState


commands = typer.Typer()

GateName = Annotated[str, typer.Argument(metavar="GATE", help="As `status` names it.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. You, by default.")]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="Kept in the decision log.")]
Tenant = Annotated[str | None, typer.Option(metavar="T", help="Only this tenant and its parts.")]


@commands.command()
def approve(
    id: RunId,
    gate: GateName,
    by: By = None,
    comment: Comment = "",
    edit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Approve this text in place of the draft.")
    ] = None,
    cells: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="ITEM/COLUMN=VALUE", help="Correct a cell. It may repeat."),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="N", help="The input that is changed, if it has several.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Let the work past a gate, as it is or with your corrections."""
    if node and not (edit or cells):
        raise BadInput("An approval is of all of a gate's inputs. --node is for --edit and --set.")
    edits = {"edit": edit and read_text(edit), "cells": _cells_in(cells or []), "node": node}
    _decide(id, gate, "approve", by, comment, as_json, **edits)


def _cells_in(settings: list[str]) -> dict[str, str]:
    cells: dict[str, str] = {}
    for each in settings:
        found = re.fullmatch(r"(?s)(.+?/[^/=]+)=(.*)", each)
        if not found or found[1] in cells:
            raise BadInput(f"--set {each[:80]}: give each cell once, as ITEM/COLUMN=VALUE.")
        cells[found[1]] = found[2]
    return cells


@commands.command()
def reject(
    id: RunId, gate: GateName, by: By = None, comment: Comment = "", as_json: AsJson = False
) -> None:
    """Refuse at a gate."""
    _decide(id, gate, "reject", by, comment, as_json)


@commands.command()
def revise(
    id: RunId,
    gate: GateName,
    by: By = None,
    comment: Annotated[str, typer.Option(metavar="TEXT", help="What should change.")] = "",
    node: Annotated[
        str | None, typer.Option(metavar="N", help="Only this input, or one item: MAP/ITEM.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a gate's inputs back with a comment."""
    _decide(id, gate, "revise", by, comment, as_json, node=node)


@commands.command(context_settings={"ignore_unknown_options": True})  # so that -5 is a value
def answer(
    id: RunId,
    gate: GateName,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="Text or JSON, or @FILE.")],
    by: By = None,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Give the value that a question asks for."""
    from smythe_temporal.client import control
    from smythe_temporal.client.status import state_of
    from smythe_temporal.spec.answers import from_typed

    if re.fullmatch(r"--[a-z-]+(=.*)?", value):
        raise BadInput(f"`answer` has no option {value}. See: smythe-temporal answer --help")
    from_file = value.startswith("@") and not value.startswith("@@")
    typed = read_text(Path(value[1:])) if from_file else value.removeprefix("@")
    asked = control.open_gate(connected(lambda connection: state_of(connection, id)), gate)
    given = from_typed(typed, asked.output_schema)
    _decide(id, gate, "answer", by, comment, as_json, value=given, shown=asked.shown)


@commands.command()
def cancel(id: RunId, as_json: AsJson = False) -> None:
    """Stop a run now. Calls in flight are cut off and charged; it can be resumed."""
    from smythe_temporal.client import control

    state = connected(lambda connection: control.cancel(connection, id))
    news = "will close when a worker sees the request" if state.is_open else f"is {state.status}"
    _report(state, f"The run {id} {news}.", as_json)


def _decide(
    id: str, gate: str, decision: "Choice", by: str | None, comment: str, as_json: bool, **more: Any
) -> None:
    from smythe_temporal.cli.display import changes
    from smythe_temporal.client.handle import AsyncRunHandle
    from smythe_temporal.runtime.settings import Settings

    handle = AsyncRunHandle(id, Settings.from_environment())
    state = run_async(handle.decide(gate, decision, by, comment, **more))
    news = f"Sent: {decision} {gate}."
    made = next(each for each in reversed(state.decisions) if each.gate == gate)
    if made.edits:
        news = "\n".join([f"Sent: {decision} {gate}, with these changes.", *changes(made), ""])
    for each in state.waiting_for:
        is_next_round = made.edits and each.gate.partition("#")[0] == gate.partition("#")[0]
        if each.quorum and (each.gate == gate or is_next_round):
            name = f"As edited, {each.gate}" if is_next_round else " It"
            news += f"{name} has {len(each.approved_by)} of {each.quorum} approvals."
    _report(state, news, as_json)


def _report(state: "RunState", news: str, as_json: bool) -> None:
    say(f"{news} {state.stalled or ''}".strip())
    if as_json:
        emit(state.model_dump_json())


@commands.command()
def delete(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The run's id.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Every run that ended this long ago, as 90d.")
    ] = None,
    tenant: Tenant = None,
    keep_memory: Annotated[
        bool, typer.Option("--keep-memory", help="Keep what its nodes learned.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Erase finished runs and all that came of them, for good. Only their cost is kept."""
    from smythe_temporal.client.erasing import Eraser

    if (id is None) == (older_than is None):
        raise BadInput("Give either a run's id, or an age as in: --older-than 90d")
    own = load_swarm(app).toolbox if app else None
    memory, models = (own.memory, own.models) if own else (None, None)

    async def erase(connection: "Connection") -> "Deletion":
        eraser = Eraser(
            connection,
            memory,
            tenant=tenant,
            keep_memory=keep_memory,
            dry_run=dry_run,
            models=models,
        )
        return await (
            eraser.delete_older_than(older_than or "") if id is None else eraser.delete(id)
        )

    deletion = connected(erase)
    _tell(deletion)
    if as_json:
        emit(deletion.model_dump_json())
    if deletion.refused:
        raise typer.Exit(1)


@commands.command()
def spend(
    by: Annotated[
        str, typer.Option(metavar="NAMES", help="Any of tenant, month and model, with commas.")
    ] = "tenant",
    tenant: Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Show what runs have cost, those that are open or deleted too."""
    from smythe_temporal.client import inventory
    from smythe_temporal.spec.base import dollars
    from smythe_temporal.spec.retention import dimensions_of

    names = dimensions_of(by)
    groups = connected(lambda connection: inventory.spend(connection, names, tenant))
    if as_json:
        return emit(json.dumps([group.model_dump(mode="json") for group in groups]))
    rows = [[*(getattr(x, name) or "-" for name in names), dollars(x.cost_usd)] for x in groups]
    total = ["Total", *[""] * (len(names) - 1), dollars(sum(x.cost_usd for x in groups))]
    return emit("\n".join(columns([[*map(str.upper, names), "COST"], *rows, total])))


def _tell(deletion: "Deletion") -> None:
    verb = "Would delete" if deletion.dry_run else "Deleted"
    for run in deletion.runs:
        say(f"{verb} {run.id}{_with_memories(run.memories)}.")
    for reason in deletion.refused.values():
        say(reason)
    if len(deletion.runs) > 1:
        memories = _with_memories(sum(run.memories for run in deletion.runs))
        say(f"{verb} {len(deletion.runs):,} runs in all{memories}.")
    elif not (deletion.runs or deletion.refused):
        say("No finished run is that old.")


def _with_memories(count: int) -> str:
    return f", with {count:,} {'memory' if count == 1 else 'memories'}" if count else ""
