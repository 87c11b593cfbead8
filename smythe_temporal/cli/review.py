"""`diff` and `ask`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli import common
from smythe_temporal.cli.common import App, AsJson, ModelName, RunId
from smythe_temporal.cli.run import Detach, TaskQueue, follow

if TYPE_CHECKING:
    from smythe_temporal.client.diff import CellChange, ComparedRun, Diff, FindingChange
    from smythe_temporal.tables.spec import Cell

commands = typer.Typer()

MOST_CHANGES = 50
_SIGNS = {"added": "+", "removed": "-", "changed": "~", "renamed": ">"}


@commands.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The earlier run's id.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The later run's id.")],
    as_json: AsJson = False,
) -> None:
    """Show the documents, cells, findings and cost in which two runs differ."""
    found = common.run_async(common.load_swarm(None).diff_async(old, new))
    common.emit(found.model_dump_json() if as_json else "\n".join(_lines(found)))


@commands.command()
def ask(
    id: RunId,
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    model: ModelName = None,
    budget: Annotated[
        str | None, typer.Option(metavar="USD", help="The most that it may cost. [default: 5]")
    ] = None,
    detach: Detach = False,
    task_queue: TaskQueue = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question from a run's documents and results, with checked citations."""
    swarm = common.load_swarm(app, task_queue)
    starting = swarm.start_question(id, question, model=model, max_budget_usd=budget, detach=detach)
    follow(starting, app, False, detach, as_json)


def _lines(diff: "Diff") -> Iterator[str]:
    from smythe_temporal.spec.base import dollars

    yield from (line for run in (diff.old, diff.new) for line in _caveat(run))
    if diff.documents or diff.same_documents:
        yield _tally("Documents", [each.change for each in diff.documents], diff.same_documents)
        yield from _first(
            [
                f"  {_SIGNS[x.change]} {x.file}{f' (was {x.old_name})' if x.old_name else ''}"
                for x in diff.documents
            ]
        )
    if diff.cells or diff.same_cells:
        yield _tally("Cells", [each.change for each in diff.cells], diff.same_cells)
        tables = list(dict.fromkeys(each.node for each in diff.cells))
        # A new row or column would bury the answers that have changed.
        cells = sorted(diff.cells, key=lambda x: (tables.index(x.node), x.change != "changed"))
        yield from _first([_cell(each, with_node=len(tables) > 1) for each in cells])
    if diff.findings or not (diff.cells or diff.same_cells):
        yield _tally("Findings", [each.change for each in diff.findings], 0)
        ordered = sorted(diff.findings, key=lambda each: each.change == "changed")
        yield from _first([_finding(each) for each in ordered])
    yield f"Cost: {dollars(diff.old.cost_usd)}, then {dollars(diff.new.cost_usd)}."
    costs = [[f"  {x.node}", dollars(x.old_usd), dollars(x.new_usd)] for x in diff.costs]
    yield from common.columns(costs) if costs else ()


def _caveat(run: "ComparedRun") -> Iterator[str]:
    """What a run has not done would otherwise pass for a change."""
    from smythe_temporal.spec.base import counted

    if run.status != "completed":
        yield f"The run {run.id} is {run.status}, so its results are not final."
    if run.gaps:
        gaps = counted(len(run.gaps) + run.more_gaps, "gap")
        yield f"The run {run.id} has {gaps}. The first: {run.gaps[0]}"


def _tally(heading: str, changes: Sequence[str], same: int) -> str:
    counts = [f"{count:,} {change}" for change, count in Counter(changes).items()]
    return f"{heading}: {', '.join(counts or ['no change'])}{f'; {same:,} the same' * bool(same)}."


def _first(lines: list[str]) -> list[str]:
    more = len(lines[MOST_CHANGES:])
    return lines[:MOST_CHANGES] + [f"  … and {more:,} more; --json lists all"] * bool(more)


def _cell(change: "CellChange", with_node: bool) -> str:
    def said(cell: "Cell") -> str:
        state = f" ({cell.state})" if cell.state in ("edited", "unverified") else ""
        return " ".join(str(cell).split()) + state

    values = " -> ".join(said(cell) for cell in (change.old, change.new) if cell)
    node = f"{change.node}: " * with_node
    return f"  {_SIGNS[change.change]} {node}{change.item}/{change.column}: {values}"


def _finding(change: "FindingChange") -> str:
    def said(section: str, text: str | None) -> str:
        return f"{section}: {text}" if section else text or ""

    line = f"  {_SIGNS[change.change]} {said(change.section, change.new or change.old)}"
    if change.change != "changed":
        return line
    return f"{line}\n    was: {said(change.old_section or '', change.old)}"
