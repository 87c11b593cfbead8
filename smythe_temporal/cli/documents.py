"""`read`, `search` and `check`, which work on documents with no run."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli.common import App, AsJson, emit, load_swarm, read_text, say
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.documents import Room
    from smythe_temporal.documents.intake import Readers
    from smythe_temporal.documents.spec import Check, Section

commands = typer.Typer()

PROBLEMS_SHOWN = 10
A_REPORTS_WORDS = "Written by smythe-temporal on"
_PLAIN_LINE = re.compile(r'^[^][\n"“”]*$', re.MULTILINE)
# What a run's report adds to its memo is the documents' own text, and the run's cost.
_A_REPORT = re.compile(
    r"\A# .*\n\n(?:.*\n\n)?Run \S+ \w+\. Written .*\n((?s:.*))\n## Sources\n(?s:.*)"
)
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
    """Check a memo's quotes, and trace its figures to their passages.

    Exits 1 if a quote fails, if arithmetic is wrong, or if the memo cites nothing.
    """
    from smythe_temporal.documents import open_folder
    from smythe_temporal.documents.spec import count_quotes, untraced_in
    from smythe_temporal.documents.verdicts import marked

    text = _read_memo(memo)
    with open_folder(docs, _readers(app)) as room:
        checks = marked(text, room)[1]
        _tell_problems(room)
    emit(json.dumps(list(map(_entry, checks))) if as_json else "\n".join(_lines(checks)))
    quotes = count_quotes(checks)
    none = 'The memo cites nothing, so none of it was checked. Cite as [FILE p.12: "quote"].'
    say(f"Quotes: {quotes}." if checks else none)
    is_wrong = quotes.failed or any(each.miscalculated for each in untraced_in(checks))
    raise typer.Exit(1 if is_wrong or not checks else 0)


def _entry(verdict: "Check") -> dict[str, object]:
    return {
        **verdict.model_dump(include={"file", "page", "quote", "verified", "reason"}),
        "untraced": verdict.untraced,
        "untraced_reasons": [each.reason for each in verdict.figures],
    }


def _lines(checks: list["Check"]) -> Iterator[str]:
    told = set()
    for each in checks:
        where = (each.file or "no document") + (f" p.{each.page}" if each.page else "")
        lines = [("ok" if each.verified else "FAILED", f'{where}: "{each.quote}" {each.reason}')]
        lines = lines * each.is_a_quote + [
            ("WRONG" if x.miscalculated else "UNTRACED", f"{x.written}: {x.reason}")
            for x in each.figures
            if x not in told
        ]
        told |= set(each.figures)
        yield from (f"{verdict:8} {' '.join(words.split())}" for verdict, words in lines)


def _readers(app: str | None) -> "Readers":
    return load_swarm(app).toolbox.readers if app else {}


def _read_memo(path: Path) -> str:
    """A memo that was read only in part is refused, since it would pass on the rest."""
    from smythe_temporal.documents import read_path

    if path.suffix.lower() not in _FORMATTED:
        return _A_REPORT.sub(r"\1", read_text(path))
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
