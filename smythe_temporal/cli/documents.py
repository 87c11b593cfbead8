"""`read`, `search` and `check`, which work on documents with no run."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli.common import App, AsJson, emit, load_swarm, read_text, say
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.documents import Room
    from smythe_temporal.documents.intake import Readers
    from smythe_temporal.documents.spec import Section

commands = typer.Typer()

PROBLEMS_SHOWN = 10
A_REPORTS_WORDS = "Written by smythe-temporal on"
_PLAIN_LINE = re.compile(r'^[^][\n"“”]*$', re.MULTILINE)
_FORMATTED = (".doc", ".docx", ".htm", ".html", ".odt", ".pdf", ".rtf")


@commands.command()
def read(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Show a file as agents see it, with the files inside it and what could not be read."""
    from smythe_temporal.documents import read_path
    from smythe_temporal.documents.intake import Reading

    readings = map(Reading.of, read_path(file, _readers(app)))
    if as_json:
        emit(json.dumps([each.model_dump() for each in readings]))
        return
    for each in readings:
        copy = f"It is a copy of {each.copy_of}." if each.copy_of else ""
        if text := each.text or copy:
            emit(f"── {each.file} ──\n{text}\n")
        for problem in each.problems:
            say(f"Not read: {problem}")


@commands.command()
def search(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many passages.")] = 5,
    file: Annotated[str | None, typer.Option(metavar="NAME", help="Only this file.")] = None,
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Show what an agent would find in a folder of documents."""
    from smythe_temporal.documents import open_folder

    with open_folder(folder, _readers(app)) as room:
        hits = room.search(query, top, file)
        _tell_problems(room)
    if as_json:
        emit(json.dumps([hit.model_dump() for hit in hits]))
    elif hits:
        emit("\n\n".join(f"── {hit.file} {hit.place} ──\n{hit.text}" for hit in hits))
    else:
        say("Nothing matches. Try the words that the document would use.")


@commands.command()
def check(
    memo: Annotated[Path, typer.Argument(metavar="MEMO")],
    docs: Annotated[Path, typer.Option(metavar="FOLDER", help="The documents that it cites.")],
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Check that each quote of a memo stands in its file. Exits 1 if one does not."""
    from smythe_temporal.documents import open_folder
    from smythe_temporal.documents.verdicts import marked

    text = _read_memo(memo)
    with open_folder(docs, _readers(app)) as room:
        checks = marked(text, room)[1]
        _tell_problems(room)
    if as_json:
        emit(json.dumps([each.model_dump(exclude={"span", "location"}) for each in checks]))
    for each in [] if as_json else checks:
        where = each.file + (f" p.{each.page}" if each.page else "")
        verdict = "ok    " if each.verified else "FAILED"
        emit(" ".join([verdict, *f'{where}: "{each.quote}" {each.reason}'.split()]))
    verified = sum(each.verified for each in checks)
    none = 'The memo has no citation. One is written [FILE p.12: "quote"].'
    say(f"{verified} of {len(checks)} quotes are verified." if checks else none)
    raise typer.Exit(0 if verified == len(checks) else 1)


def _readers(app: str | None) -> "Readers":
    return load_swarm(app).toolbox.readers if app else {}


def _read_memo(path: Path) -> str:
    """A memo that was read only in part is refused, since it would pass on the rest."""
    from smythe_temporal.documents import read_path

    if path.suffix.lower() not in _FORMATTED:
        return read_text(path)
    memo, *attachments = read_path(path)
    if problems := [problem for each in (memo, *attachments) for problem in each.problems]:
        raise BadInput(str(problems[0]))
    if A_REPORTS_WORDS in " ".join(memo.text.split()):
        raise BadInput(f"{path} is a run's report, where citations are numbers. Check its .md.")
    sections = (section for each in (memo, *attachments) for section in each.sections)
    return "\n".join(map(_without_running_lines, sections))


def _without_running_lines(page: "Section") -> str:
    """A footer would become part of a quote that goes on overleaf."""
    end = max(len(page.text) - page.footer, page.header)
    header, footer = (_PLAIN_LINE.sub("", x) for x in (page.text[: page.header], page.text[end:]))
    return header + page.text[page.header : end] + footer


def _tell_problems(room: "Room") -> None:
    problems = room.problems()
    for problem in problems[:PROBLEMS_SHOWN]:
        say(f"Not read: {problem}")
    if len(problems) > PROBLEMS_SHOWN:
        say(f"… and {len(problems) - PROBLEMS_SHOWN} more.")
