"""A run written down for people and for auditors. Nothing here needs a worker."""

import asyncio
from pathlib import Path
from typing import Literal, get_args

from smythe_temporal.client.pictures import pages_of
from smythe_temporal.client.status import state_of
from smythe_temporal.reports.markdown import as_markdown
from smythe_temporal.reports.page import as_page
from smythe_temporal.reports.record import gather_report
from smythe_temporal.reports.table import table_bytes
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import write_file
from smythe_temporal.spec.state import RunState

Format = Literal["html", "md", "json", "docx"]
_FORMATS: dict[str, Format] = {".htm": "html", **{f".{each}": each for each in get_args(Format)}}
_TABLES = (".csv", ".xlsx")


async def write_report(
    connection: Connection, run_id: str, path: str | Path, node: str | None = None
) -> None:
    """Writes the run's report to a file, whose suffix chooses the format.

    `node` names the one whose table or text is wanted, in place of the run's output.
    """
    path = Path(path).expanduser()
    if (suffix := path.suffix.lower()) not in (*_FORMATS, *_TABLES):
        raise BadInput(
            f"Cannot tell a format from {path.name!r}. "
            "End it in .html, .docx, .md, .json, .csv or .xlsx."
        )
    state = await state_of(connection, run_id)
    if suffix in _TABLES:
        write_file(path, await table_bytes(connection, state, suffix[1:], node))
    else:
        write_file(path, await render_report(connection, state, _FORMATS[suffix], node))


async def render_report(
    connection: Connection, state: RunState, format: Format, node: str | None = None
) -> bytes:
    """Returns the run's report as a file of HTML, Word, Markdown or JSON."""
    report = await gather_report(connection, state, every_output=format == "json", of=node)
    if format == "json":
        return (report.model_dump_json(indent=2) + "\n").encode()
    if format == "docx":
        from smythe_temporal.reports.word import as_word  # python-docx is slow to load

        return await asyncio.to_thread(as_word, report)
    if format == "md":
        return (await asyncio.to_thread(as_markdown, report)).encode()
    pages = await pages_of(connection, state, [x.pictured for x in report.citations if x.pictured])
    return (await asyncio.to_thread(as_page, report, pages)).encode()
