"""The report as Markdown, which stays text in a viewer that would render HTML and images."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from smythe_temporal.client.quotes import PLACEHOLDER, Source, visible
from smythe_temporal.reports import words
from smythe_temporal.reports.names import with_names_kept, with_names_restored
from smythe_temporal.reports.page import data_url
from smythe_temporal.reports.record import Report
from smythe_temporal.spec.base import dollars


def as_markdown(report: Report) -> str:
    """Returns the report as Markdown."""
    return "\n\n".join(filter(None, _blocks(report))) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    run, sources = report.run, report.citations
    yield f"# {_plain(run.name or report.goal or run.id)}"
    yield _plain(report.goal) if run.name else ""
    yield f"Run {_plain(run.id)}: {run.status}. Written {words.moment(report.written_at)}."
    yield from (f"**{_plain(each)}**" for each in words.warnings(run, sources, report.memo))
    for output in report.memo:
        yield f"## {_plain(output.node)}" if output.node else ""
        yield _text(with_names_kept(output.body, report.documents), sources)
    yield from (f"![From {_plain(image.node)}]({data_url(image)})" for image in report.images)
    if sources:
        yield f"## Sources\n\n{words.verified(sources)}. {words.WHAT_A_CHECK_PROVES}"
        yield from map(_source, sources)
    yield from _coverage(report)
    if run.decisions:
        yield "## Decisions"
        yield _table(
            ["When", "Gate", "Decision", "By", "Comment"],
            ([words.moment(d.at), d.gate, words.verdict(d), d.by, d.remark] for d in run.decisions),
        )
    for each in (each for each in run.decisions if each.edits):
        yield f"Changed by {_plain(each.by)} at {_plain(each.gate)}:"
        yield _table(["Where", "Before", "After"], words.changes(each))
    yield f"## Work and cost\n\n{_plain(words.spend(run))}"
    yield _table(
        ["Node", "Status", "By", "Time", "Cost"],
        (
            [
                n.id,
                n.status.replace("_", " "),
                words.done_by(n),
                words.duration(n.seconds),
                dollars(n.cost_usd),
            ]
            for n in run.nodes
        ),
    )


def _coverage(report: Report) -> Iterator[str]:
    run, files = report.run, report.documents
    gaps = [*words.not_read(files, run), *words.not_done(run)]
    if gaps or files:
        yield "## Coverage"
        yield f"Documents: {words.files_tally(files, run)}." if files else ""
        yield "\n".join(f"- {_plain(str(gap))}" for gap in gaps)
        yield "\n".join(f"- {_plain(': '.join(each))}" for each in words.copies(files).items())


def _text(body: Any, sources: Sequence[Source]) -> str:
    def citation(found: re.Match[str]) -> str:
        source = sources[int(found[1]) - 1]
        page = f" p.{source.page}" if source.page else ""
        quote = f'"{" ".join(visible(source.quote).split())}"'
        written = (f"[{source.file}{page}: {quote}]" if source.file else quote) + source.marks
        return written.replace("|", "\\|")

    text = PLACEHOLDER.sub(citation, "\n".join(_outline(body)))
    text = with_names_restored(text, _plain)
    return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", text).replace("![", "!&#91;")


def _outline(value: Any) -> list[str]:
    """Text as it is, and JSON as nested lists."""
    if not isinstance(value, dict | list):
        return value.split("\n") if isinstance(value, str) else [json.dumps(value)]
    lines = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        inner = _outline(item)
        first = "" if isinstance(item, dict | list) else inner.pop(0)
        lines += [f"- **{key}:** {first}".rstrip(), *(f"  {line}" for line in inner)]
    return lines


def _source(source: Source) -> str:
    head = f"{source.number}. **{_plain(words.place(source))}**"
    head += "" if source.verified else f" UNVERIFIED. {_plain(source.reason)}"
    if found := source.passage:
        quoted = f"{_plain(found.before)}**{_plain(found.quote)}**{_plain(found.after)}"
        return f"{head}\n\n    > {quoted}"
    return f"{head}\n\n    > {_plain(source.quote)}"


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *([_plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<|~]", r"\\\g<0>", re.sub(r"\s+", " ", visible(text)))
