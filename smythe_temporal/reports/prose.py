"""Markdown from a model as HTML that runs nothing, loads nothing and hides nothing."""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

_SCHEMES = ("https://", "http://", "mailto:")
_LINK = Markup('<a href="{0}" rel="noopener noreferrer nofollow">{0}</a>')


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        # A percent-encoded placeholder is a citation that would vanish into an address.
        return url.lower().startswith(_SCHEMES) and "%EE%80%80" not in url


class _Renderer(RendererHTML):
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
