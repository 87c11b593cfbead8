"""`search` and `check`, which work on a folder with no run."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli.common import AsJson, emit, read_text, say
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.files import read_file

if TYPE_CHECKING:
    from smythe_temporal.documents import Room
    from smythe_temporal.documents.spec import Section

commands = typer.Typer()

PROBLEMS_SHOWN = 10
A_REPORTS_WORDS = "Written by smythe-temporal on"
_PLAIN_LINE = re.compile(r'^[^][\n"“”]*$', re.MULTILINE)
_FORMATTED = (".docx", ".pdf", ".html", ".htm")


@commands.command()
def search(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many passages.")] = 5,
    file: Annotated[str | None, typer.Option(metavar="NAME", help="Only this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what an agent would find in a folder of documents."""
    from smythe_temporal.documents import open_folder

    with open_folder(folder) as room:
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
    as_json: AsJson = False,
) -> None:
    """Check that each quote of a memo stands in its file. Exits 1 if one does not."""
    from smythe_temporal.documents import open_folder
    from smythe_temporal.documents.verdicts import marked

    text = _read_memo(memo)
    with open_folder(docs) as room:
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


def _read_memo(path: Path) -> str:
    """A memo that was read only in part is refused, since it would pass on the rest."""
    from smythe_temporal.documents import read_document

    if path.suffix.lower() not in _FORMATTED:
        return read_text(path)
    memo = read_document(str(path), read_file(path))
    if memo.problems:
        raise BadInput(str(memo.problems[0]))
    if A_REPORTS_WORDS in " ".join(memo.text.split()):
        raise BadInput(f"{path} is a run's report, where citations are numbers. Check its .md.")
    return "\n".join(map(_without_running_lines, memo.sections))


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
