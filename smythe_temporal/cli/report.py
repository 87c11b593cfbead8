"""`report`. It needs no worker."""

from pathlib import Path
from typing import Annotated

import typer

from smythe_temporal.cli.common import RunId, connected, say

commands = typer.Typer()


@commands.command()
def report(
    id: RunId,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Ends in .html, .md or .json; for rows, .csv or .xlsx.",
        ),
    ],
) -> None:
    """Write a run's memo, sources, coverage, decisions and cost to a file."""
    from smythe_temporal.reports import write_report

    connected(lambda connection: write_report(connection, id, output))
    say(f"Wrote {output.absolute()}")
