"""What the commands share. Results go to stdout, and all else to stderr."""

import asyncio
import gc
import importlib
import os
import re
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.files import read_file

if TYPE_CHECKING:
    from smythe_temporal.client.swarm import Swarm
    from smythe_temporal.runtime.connection import Connection

T = TypeVar("T")
INTERRUPTED = 130
MAX_INPUT_BYTES = 20_000_000

RunId = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
App = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:SWARM", help="The Swarm that holds your tools, activities and graphs."
    ),
]
ModelName = Annotated[
    str | None,
    typer.Option(
        metavar="M", help="anthropic:ID, openai:ID, gemini:ID, openai-chat:ID or offline."
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="KEY=VALUE", help="An input. KEY=@FILE reads it from a file."),
]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Replaces control characters, so that a model or a document cannot steer the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """Prints a message to stderr."""
    with suppress(OSError):  # a full disk or a closed pipe under the log must not stop a run
        print(printable(text), file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """Prints a result to stdout, unchanged unless that is a terminal."""
    print(printable(text) if sys.stdout.isatty() else text, flush=True)


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work`. The first Ctrl-C or SIGTERM cancels it, and the second ends the process."""

    async def main() -> T:
        from temporalio.service import RPCError

        task = asyncio.ensure_future(work)

        def interrupt() -> None:
            if task.cancelling():
                os._exit(INTERRUPTED)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        try:
            return await task
        except asyncio.CancelledError:
            raise typer.Exit(INTERRUPTED) from None
        except RPCError as error:
            raise SmytheError(
                f"Temporal answered: {error.message.rstrip('.')}. Check the server and TEMPORAL_*, "
                "then try again: runs lose nothing meanwhile."
            ) from None

    import uvloop  # a tenth less time for each step

    return uvloop.run(main())


def freeze_imports() -> None:
    """Exempts what has been imported from garbage collection, which would stall steps."""
    gc.freeze()


def connected(work: "Callable[[Connection], Awaitable[T]]") -> T:
    """Connects to Temporal, and returns the result of `work` on that connection."""
    from smythe_temporal.runtime.connection import connect
    from smythe_temporal.runtime.settings import Settings

    async def main() -> T:
        async with connect(Settings.from_environment()) as connection:
            return await work(connection)

    return run_async(main())


def load_swarm(app: str | None, task_queue: str | None = None) -> "Swarm":
    """Returns the Swarm that `--app` names, or else a plain one, on the queue if one is given."""
    from smythe_temporal.client.swarm import Swarm

    swarm = Swarm() if app is None else _import_swarm(app)
    swarm.task_queue = task_queue or swarm.task_queue
    return swarm


def _import_swarm(app: str) -> "Swarm":
    from smythe_temporal.client.swarm import Swarm

    module, _, name = app.partition(":")
    sys.path.insert(0, str(Path.cwd()))
    try:
        found = importlib.import_module(module.removesuffix(".py").replace("/", "."))
    except SyntaxError as error:
        raise BadInput(f"--app {app}: {error}. Mend that line.") from None
    except (ImportError, ValueError, TypeError) as error:
        raise BadInput(f"--app {app}: {error}. Run from the folder that holds it.") from None
    swarm = getattr(found, name or "swarm", None)
    if not isinstance(swarm, Swarm):
        raise BadInput(f"--app {app}: {module} has no Swarm named {name or 'swarm'!r}.")
    return swarm


def graph_path(file_or_name: str, swarm: "Swarm | None" = None) -> Path:
    """Returns the file that is meant: the one at this path, or else the graph of this name."""
    from smythe_temporal.spec.shipped import named_graph

    path = Path(file_or_name)
    own = swarm.toolbox.graphs if swarm else {}
    looks_like_one = (path.suffix or "/" in file_or_name) and file_or_name not in own
    return path if path.is_file() or looks_like_one else named_graph(file_or_name, own)


def read_inputs(pairs: list[str] | None) -> dict[str, str]:
    """Reads the values of `--input`, each KEY=VALUE or KEY=@FILE."""
    inputs: dict[str, str] = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals or key in inputs:
            raise BadInput(f"--input {pair[:40]}: give each key once, as KEY=VALUE or KEY=@FILE.")
        from_file = value.startswith("@") and not value.startswith("@@")
        inputs[key] = read_text(Path(value[1:])) if from_file else value.removeprefix("@")
    return inputs


def read_text(path: Path) -> str:
    """Reads a text file, and refuses one that is empty, too large or not text."""
    from smythe_temporal.documents.readers.decoding import decode
    from smythe_temporal.documents.readers.model import Unread

    data = read_file(path, MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise BadInput(f"{path} is over {MAX_INPUT_BYTES // 10**6} MB. Split it.")
    try:
        text = decode(data)
    except Unread as unread:
        raise BadInput(f"{path}: {unread.reason}") from None
    if not text.strip():
        raise BadInput(f"{path} is empty. Check the export that wrote it.")
    return text


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Returns the rows as lines, with their columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
