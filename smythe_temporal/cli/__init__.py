"""The `smythe-temporal` command. Each command imports what it needs, so `--help` stays quick."""

import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from smythe_temporal.cli import (
    chat,
    control,
    doctor,
    documents,
    evaluation,
    fork,
    graphs,
    review,
    run,
    serve,
    signals,
    status,
)
from smythe_temporal.cli.common import emit, say
from smythe_temporal.spec.errors import SmytheError

app = typer.Typer(
    help="Agent swarms as durable Temporal workflows, under a hard budget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (
    run,
    fork,
    chat,
    status,
    review,
    evaluation,
    control,
    signals,
    documents,
    graphs,
    serve,
    doctor,
):
    app.add_typer(module.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        emit(f"smythe-temporal {version('smythe-temporal')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command line. An error of ours is printed, and exits with 2."""
    gc.set_threshold(10_000, 3, 1)  # at the default, collecting slows both imports and steps
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    # The run's state tells of each failed activity and replay, in the user's words.
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale must not keep a result from printing. And with PYTHONUNBUFFERED, Python drops the
        # rest of a long write that a signal interrupts.
        sys.stdout = os.fdopen(sys.stdout.fileno(), "w", 1, "utf-8", closefd=False)
    try:
        app()
    except SmytheError as error:
        say(str(error))
        sys.exit(2)
