"""`send` and `pause`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from smythe_temporal.cli.common import AsJson, RunId, connected, emit, read_text, say
from smythe_temporal.spec.errors import BadInput

commands = typer.Typer()


@commands.command()
def send(
    id: RunId,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="As a `wait` node names it.")],
    data: Annotated[
        str | None, typer.Argument(metavar="[JSON|@FILE]", help="The event's data.")
    ] = None,
    event_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="A repeat of this id counts once.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a run an event. One that is early is kept for its wait."""
    from smythe_temporal.client import signals
    from smythe_temporal.spec.waits import Send

    sent = Send.of([{"event": event, "data": _data(data), "id": event_id}])
    state = connected(lambda connection: signals.send(connection, id, sent))
    kept = "No wait has taken it yet, so it is kept." if event in state.kept_events else None
    say(" ".join(filter(None, [f"Sent: {event}.", kept, state.stalled])))
    if as_json:
        emit(state.model_dump_json())


@commands.command()
def pause(id: RunId, as_json: AsJson = False) -> None:
    """Let a run's calls in flight finish, and start no other until `resume`."""
    from smythe_temporal.client import signals

    state = connected(lambda connection: signals.pause(connection, id))
    resume = f"Calls in flight will finish. To go on: smythe-temporal resume {shlex.quote(id)}"
    say(f"The run {id} is {state.status}. {resume if state.is_open else ''}".strip())
    if as_json:
        emit(state.model_dump_json())


def _data(given: str | None) -> Any:
    if given is None:
        return None
    try:
        return json.loads(read_text(Path(given[1:])) if given.startswith("@") else given)
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadInput(
            f"The event's data is not JSON: {error}. "
            """Write it as in '{"case": "K-1"}', or a text as in '"K-1"'."""
        ) from None
