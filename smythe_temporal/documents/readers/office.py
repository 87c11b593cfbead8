"""The zip package and the text markup that Word, PowerPoint and Excel files share.

Elements are matched by local name, which covers Word's, DrawingML's and Strict's namespaces.
"""

import posixpath
from collections.abc import Iterator
from io import BytesIO
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from lxml import etree

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.parts import LOCKED, SUPERSCRIPT, Unread, table_row

Element = etree._Element

OLE_MAGIC = b"\xd0\xcf\x11\xe0"
# Tracked deletions, formatting, and the second copy that is kept for old programs.
NOT_TEXT = {"del", "moveFrom", "pPr", "rPr", "Fallback"}
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "sym": "\ufffd"}


def refuse_locked(data: bytes) -> None:
    if data.startswith(OLE_MAGIC) and "EncryptedPackage".encode("utf-16-le") in data:
        raise Unread("locked", LOCKED)


class Package:
    def __init__(self, data: bytes) -> None:
        refuse_locked(data)
        self._zip = ZipFile(BytesIO(data))
        self._left = limits.MAX_UNPACKED_BYTES
        self.names = {name.lower(): name for name in self._zip.namelist()}

    def read(self, name: str, limit: int = limits.MAX_UNPACKED_BYTES) -> bytes:
        info = self._zip.getinfo(self.names.get(name.lower(), name))
        self._left -= info.file_size
        if info.file_size > limit or self._left < 0:
            megabytes = min(limit, limits.MAX_UNPACKED_BYTES) // 10**6
            raise Unread("limit", f"It unpacks to more than {megabytes} MB. Split it.")
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Unread("damaged", "Office does not compress files this way. Save it again.")
        with self._zip.open(info) as part:
            # With a size, zipfile inflates no more than that even if the header lies.
            return part.read(info.file_size + 1)

    def xml(self, name: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.read(name, limits.MAX_PART_BYTES), parser)

    def links(self, name: str) -> dict[str, tuple[str, str]]:
        """A part's links within the package, by id: the kind and the name of each target."""
        folder, file = posixpath.split(name)
        rels = posixpath.join(folder, "_rels", f"{file}.rels")
        if rels.lower() not in self.names:
            return {}
        return {
            link.get("Id", ""): (
                posixpath.basename(link.get("Type", "")),
                posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))[
                    1:
                ],
            )
            for link in self.xml(rels)
            if link.get("TargetMode") != "External"
        }

    def main(self) -> str:
        return dict(self.links("").values())["officeDocument"]

    def figures(self, kind: str, name: str) -> list[str]:
        """The words and numbers of a chart or a SmartArt diagram."""
        if kind == "diagramData":
            return list(lines(self.xml(name)))
        if kind != "chart":
            return []
        chart = self.xml(name)
        series = chart.iter("{*}tx", "{*}cat", "{*}val", "{*}xVal", "{*}yVal")
        rows = (table_row(cell.text or "" for cell in each.iter("{*}v")) for each in series)
        return [*lines(chart), *filter(None, rows)]


def embedded(kind: str, name: str) -> Iterator[Unread]:
    if kind in ("oleObject", "package", "aFChunk"):
        reason = f"An embedded object ({posixpath.basename(name)}) was not read. Save it as a file."
        yield Unread("skipped", reason)


def tag(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    items = element.items() if element is not None else []
    return next((str(text) for key, text in items if str(key).rpartition("}")[2] == name), "")


def value(element: Element | None, path: str) -> str:
    """The `val` of a descendant, by a path such as "pPr/pStyle". Empty if there is none."""
    path = "{*}" + path.replace("/", "/{*}")
    return attribute(None if element is None else element.find(path), "val")


def blocks(element: Element) -> Iterator[tuple[str, Element]]:
    """Each paragraph and each table row as a line, in order, with its element."""
    for child in element:
        if tag(child) == "p":
            yield _inline(child).strip(), child
        elif tag(child) == "tr":
            yield table_row(_cells(child)), child
        elif tag(child) not in NOT_TEXT:
            yield from blocks(child)


def lines(element: Element) -> Iterator[str]:
    return (line for line, _ in blocks(element) if line)


def _cells(row: Element) -> Iterator[str]:
    for child in row:
        if tag(child) == "tc":
            yield " ".join(lines(child))
            span = value(child, "tcPr/gridSpan")
            yield from [""] * (min(int(span or 1), 64) - 1)
        elif tag(child) not in NOT_TEXT:
            yield from _cells(child)


def _inline(element: Element) -> str:
    name = tag(element)
    if name == "t":
        return element.text or ""
    if name == "txbxContent":
        return "\n" + "\n".join(lines(element)) + "\n"
    if name in _SIGNS:
        return _SIGNS[name]
    text = "".join(_inline(child) for child in element if tag(child) not in NOT_TEXT)
    return text.translate(SUPERSCRIPT) if name == "r" and _is_raised(element) else text


def _is_raised(run: Element) -> bool:
    style = run.find("{*}rPr")
    return style is not None and (
        value(style, "vertAlign") == "superscript" or style.get("baseline", "0")[:1] not in "0-"
    )
