"""`eval`, which needs no worker."""

import json
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli.common import AsJson, columns, emit, load_swarm, run_async

if TYPE_CHECKING:
    from smythe_temporal.tables.scores import RunScores, Score

commands = typer.Typer()

WRONG_SHOWN = 10


@commands.command("eval")
def eval_(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The runs to score.")],
    labels: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A corrected export, or labels: .csv, .xlsx or .json."),
    ],
    node: Annotated[
        str | None, typer.Option(metavar="ID", help="This node's table, not the last.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score runs' tables against the right answers: precision, recall and cost by column."""
    runs = run_async(load_swarm(None).evaluate_async(ids, labels, node))
    if as_json:
        emit(json.dumps([run.model_dump(mode="json") for run in runs]))
    else:
        emit("\n".join([*_side_by_side(runs), *(line for run in runs for line in _remarks(run))]))


def _side_by_side(runs: "list[RunScores]") -> list[str]:
    rows = [
        ["", *(cell for run in runs for cell in (run.id, "", ""))],
        ["Column", *["Precision", "Recall", "Cost"] * len(runs)],
    ]
    for name in dict.fromkeys(name for run in runs for name in run.columns):
        scores = [run.columns.get(name) for run in runs]
        rows.append([name, *(cell for score in scores for cell in _cells(score))])
        if any(score and score.type == "text" for score in scores):
            rows.append(["  in any words", *(cell for x in scores for cell in _located(x))])
    rows.append(["Whole run", *(cell for run in runs for cell in ("", "", _cost(run.cost_usd)))])
    return columns(rows)


def _cells(score: "Score | None") -> list[str]:
    if score is None:
        return ["-"] * 3
    cost = _cost(score.cost_usd)
    return [_share(score.right, score.given), _share(score.right, score.expected), cost]


def _located(score: "Score | None") -> list[str]:
    if score is None:
        return [""] * 3
    return [_share(score.located, score.given), _share(score.located, score.expected), ""]


def _cost(usd: Decimal | None) -> str:
    from smythe_temporal.spec.base import dollars

    return "unknown" if usd is None else dollars(usd)


def _share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{100 * part // whole}% ({part:,}/{whole:,})" if whole else "-"


def _remarks(run: "RunScores") -> list[str]:
    from smythe_temporal.spec.base import counted

    models = f" ({', '.join(run.models)})" if run.models else ""
    summary = f"{counted(run.rows, 'row')} scored, {counted(len(run.wrong), 'cell')} wrong"
    lines = [
        f"{x.item}/{x.column}: gave {_short(x.given)}, expected {_short(x.expected)}"
        for x in run.wrong[:WRONG_SHOWN]
    ]
    if run.wrong[WRONG_SHOWN:]:
        lines.append("… and more. --json lists them all.")
    if missing := run.missing_rows:
        lines.append(
            f"Not scored: {counted(len(missing), 'row')} that it lacks, such as {missing[0]}"
        )
    if run.edited_cells:
        lines.append(f"Not scored: {counted(run.edited_cells, 'cell')} that only a person answered")
    if run.unknown_columns:
        lines.append(f"Not scored, since it has no such column: {', '.join(run.unknown_columns)}")
    return ["", f"{run.id}{models}: {summary}", *(f"  {line}" for line in lines)]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 60 else f"{text[:59]}…"
