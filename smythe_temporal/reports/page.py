"""The HTML report, and the templates' environment, which the console extends."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from smythe_temporal.client import coverage
from smythe_temporal.reports import words
from smythe_temporal.reports.diagram import as_tree, diagram_of, most_urgent
from smythe_temporal.reports.outputs import PLACEHOLDER, Image, Source, visible
from smythe_temporal.reports.prose import prose
from smythe_temporal.reports.record import Report
from smythe_temporal.reports.timeline import timeline_of
from smythe_temporal.spec.base import counted, dollars
from smythe_temporal.spec.state import NodeState

MOST_ROWS = 100
MOST_COLUMNS = 8
_PICTURES = ("image/png", "image/jpeg", "image/webp", "image/gif")


@cache
def templates(*packages: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        words=words,
        coverage=coverage,
        counted=counted,
        diagram_of=diagram_of,
        columns_of=_columns_of,
        fits_a_table=_fits_a_table,
        costs_of=_costs_of,
    )
    environment.filters.update(
        dollars=dollars,
        prose=prose,
        cited=_cited,
        data_url=data_url,
        visible=visible,
        single_spaced=_single_spaced,
    )
    return environment


def as_page(report: Report) -> str:
    nodes = as_tree(report.run.nodes)
    if len(nodes) > MOST_ROWS:
        nodes = most_urgent([node for node in nodes if "/" not in node.id], MOST_ROWS)
    page = templates().get_template("report.html")
    return page.render(report=report, rows=nodes, timeline=timeline_of(report.run, report.trace))


def _cited(html: Markup, sources: Sequence[Source]) -> Markup:
    """Placeholders stand only in text: `prose` puts a model's words in no attribute but `href`."""
    citation = templates().get_template("text.html").module.citation  # type: ignore[attr-defined]
    return Markup(PLACEHOLDER.sub(lambda found: citation(sources[int(found[1]) - 1]), html))


def _columns_of(rows: Sequence[Any]) -> list[str]:
    """The keys of a list of records, and none of any other list."""
    if not all(isinstance(row, dict) for row in rows):
        return []
    return list(dict.fromkeys(key for row in rows for key in row))


def _fits_a_table(rows: Sequence[dict[str, Any]]) -> bool:
    """Sentences in many narrow columns cannot be read, so each such row gets a block."""
    columns = len(_columns_of(rows))
    cells = (str(cell) for row in rows for cell in row.values())
    has_sentences = any(len(cell) > 60 or PLACEHOLDER.search(cell) for cell in cells)
    return columns <= (3 if has_sentences else MOST_COLUMNS)


def _costs_of(nodes: Sequence[NodeState]) -> dict[str, Decimal]:
    """Each with all that the nodes under it cost."""
    costs: dict[str, Decimal] = defaultdict(Decimal)
    for node in nodes:
        path = node.id
        while path:
            costs[path] += node.cost_usd
            path = path.rpartition("/")[0]
    return costs


def _single_spaced(text: str) -> str:
    return re.sub(r"\n\s+", "\n", text)


def data_url(image: Image) -> str:
    kind = image.media_type if image.media_type in _PICTURES else _PICTURES[0]
    return f"data:{kind};base64,{image.data}"
