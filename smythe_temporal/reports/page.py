"""The HTML report, and the templates' environment, which the console extends.

Markdown from a model becomes HTML that runs nothing, loads nothing and hides nothing.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from smythe_temporal.client.pictures import CitedPage
from smythe_temporal.client.quotes import PLACEHOLDER, CitedPlace, Source, visible
from smythe_temporal.client.status import most_urgent
from smythe_temporal.reports import pictures, words
from smythe_temporal.reports.diagram import as_tree, diagram_of
from smythe_temporal.reports.names import with_names_kept, with_names_restored
from smythe_temporal.reports.record import EncodedImage, Report
from smythe_temporal.reports.timeline import timeline_of
from smythe_temporal.spec.base import counted, dollars
from smythe_temporal.spec.state import NodeState

MOST_ROWS = 100
MOST_COLUMNS = 8
_PICTURES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_SCHEMES = ("https://", "http://", "mailto:")
_LINK = Markup('<a href="{0}" rel="noopener noreferrer nofollow">{0}</a>')


@cache
def templates(*packages: str) -> Environment:
    """Returns the Jinja environment of the report's templates, and of these packages' too."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        words=words,
        pictures=pictures,
        counted=counted,
        diagram_of=diagram_of,
        columns_of=_columns_of,
        fits_a_table=_fits_a_table,
        costs_of=_costs_of,
    )
    environment.filters.update(
        dollars=dollars,
        prose=prose,
        with_names_kept=with_names_kept,
        cited=_cited,
        data_url=data_url,
        visible=visible,
        single_spaced=_single_spaced,
    )
    return environment


def as_page(report: Report, pages: Mapping[CitedPlace, list[CitedPage]] = {}) -> str:
    """Returns the report as one HTML page that loads nothing, with these cited pages in it."""
    nodes = as_tree(report.run.nodes)
    if len(nodes) > MOST_ROWS:
        nodes = most_urgent([node for node in nodes if "/" not in node.id], MOST_ROWS)
    page = templates().get_template("report.html")
    timeline = timeline_of(report.run, report.trace)
    return page.render(report=report, rows=nodes, timeline=timeline, pages=pages)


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


def data_url(image: EncodedImage) -> str:
    """Returns the image as a `data:` URL, of a type that cannot hold a script."""
    kind = image.media_type if image.media_type in _PICTURES else _PICTURES[0]
    return f"data:{kind};base64,{image.data}"


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        # A percent-encoded placeholder is a citation that would vanish into an address.
        return url.lower().startswith(_SCHEMES) and "%EE%80%80" not in url


class _Renderer(RendererHTML):
    def text(self, tokens: Sequence[Token], index: int, *_: Any) -> str:
        return str(escape(tokens[index].content)).replace("[UNTRACED]", "<mark>[UNTRACED]</mark>")

    def link_open(self, tokens: Sequence[Token], index: int, *_: Any) -> str:
        self._link = tokens[index]
        return ""

    def link_close(self, tokens: Sequence[Token], index: int, *_: Any) -> str:
        """Shows where a link leads, which its words need not tell."""
        return _destination(self._link, "href")

    def image(self, tokens: Sequence[Token], index: int, *_: Any) -> str:
        token = tokens[index]
        return f"[Image, not loaded: {escape(token.content)}]{_destination(token, 'src')}"

    def fence(self, tokens: Sequence[Token], index: int, *_: Any) -> str:
        token = tokens[index]
        label = f"{token.info}\n" if not token.info.isalnum() and token.info.strip() else ""
        return f"<pre>{escape(label + token.content)}</pre>\n"

    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if token.type.startswith("heading_"):  # the page's own headings come first
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        if alignment := token.attrs.pop("style", None):
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        html = super().renderToken(tokens, idx, options, env)
        around = {"table_open": '<div class="scroll" tabindex="0">{}', "table_close": "{}</div>"}
        return around.get(token.type, "{}").format(html)


def _destination(token: Token, key: str) -> str:
    title = token.attrs.get("title", "")
    return str(Markup(" ({}{})").format(_LINK.format(token.attrs[key]), title and f" {title}"))


def _parser(*without: str) -> MarkdownIt:
    return _Parser("js-default", {"breaks": True}).disable(["reference", "autolink", *without])


_MARKDOWN, _WITHOUT_TABLES = _parser(), _parser("table")


def prose(text: str) -> Markup:
    """Renders a model's Markdown as safe HTML."""
    return Markup(with_names_restored(_rendered(text), escape))


def _rendered(text: str) -> Markup:
    tokens = _MARKDOWN.parse(text)
    if _drops_cells(tokens, text.replace("\r\n", "\n").replace("\r", "\n").split("\n")):
        tokens = _WITHOUT_TABLES.parse(text)
    if any(token.level >= _MARKDOWN.options["maxNesting"] - 1 for token in tokens):
        return Markup("<pre>{}</pre>").format(text)  # the parser drops what lies deeper
    return Markup(_Renderer().render(tokens, _MARKDOWN.options, {}))


def _drops_cells(tokens: Sequence[Token], lines: Sequence[str]) -> bool:
    """A table leaves out the cells of a row that outnumber its header's."""
    width = 0
    for token in tokens:
        width = 0 if token.type == "table_open" else width + (token.type == "th_open")
        if token.type == "tr_open" and width and token.map:
            row = lines[token.map[0]].replace("\\|", "").lstrip("> \t").removeprefix("|")
            if "".join(row.split("|")[width:]).strip():
                return True
    return False
