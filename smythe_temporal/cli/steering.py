"""`approve`, `reject`, `revise` and `cancel`."""

from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli.common import AsJson, RunId, connected, emit, run_async, say

if TYPE_CHECKING:
    from smythe_temporal.spec.gates import Choice
    from smythe_temporal.spec.state import RunState

commands = typer.Typer()

GateName = Annotated[str, typer.Argument(metavar="GATE", help="As `status` names it.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. You, by default.")]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="Kept in the decision log.")]


@commands.command()
def approve(
    id: RunId, gate: GateName, by: By = None, comment: Comment = "", as_json: AsJson = False
) -> None:
    """Let the work past a gate."""
    _decide(id, gate, "approve", by, comment, None, as_json)


@commands.command()
def reject(
    id: RunId, gate: GateName, by: By = None, comment: Comment = "", as_json: AsJson = False
) -> None:
    """Refuse at a gate."""
    _decide(id, gate, "reject", by, comment, None, as_json)


@commands.command()
def revise(
    id: RunId,
    gate: GateName,
    by: By = None,
    comment: Annotated[str, typer.Option(metavar="TEXT", help="What should change.")] = "",
    node: Annotated[str | None, typer.Option(metavar="N", help="Only this input.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a gate's inputs back with a comment."""
    _decide(id, gate, "revise", by, comment, node, as_json)


@commands.command()
def cancel(id: RunId, as_json: AsJson = False) -> None:
    """Stop a run now. Calls in flight are cut off and charged; it can be resumed."""
    from smythe_temporal.client import control

    state = connected(lambda connection: control.cancel(connection, id))
    news = "will close when a worker sees the request" if state.is_open else f"is {state.status}"
    _report(state, f"The run {id} {news}.", as_json)


def _decide(
    id: str,
    gate: str,
    decision: "Choice",
    by: str | None,
    comment: str,
    node: str | None,
    as_json: bool,
) -> None:
    from smythe_temporal.client.handle import AsyncRunHandle
    from smythe_temporal.runtime.settings import Settings

    handle = AsyncRunHandle(id, Settings.from_environment())
    state = run_async(handle.decide(gate, decision, by, comment, node))
    news = f"Sent: {decision} {gate}."
    for still_open in state.waiting_for:
        if still_open.gate == gate and still_open.quorum:
            news += f" It has {len(still_open.approved_by)} of {still_open.quorum} approvals."
    _report(state, news, as_json)


def _report(state: "RunState", news: str, as_json: bool) -> None:
    say(f"{news} {state.stalled or ''}".strip())
    if as_json:
        emit(state.model_dump_json())
