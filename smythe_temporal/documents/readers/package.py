"""The zip of XML parts that Office and OpenDocument files are, opened within limits.

Elements are matched by local name, which covers the namespaces of every version.
"""

import posixpath
from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import IO
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from lxml import etree

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.model import Attachment, Unread

Element = etree._Element

LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


class Package:
    """An open package, which counts what is unpacked from it."""

    def __init__(self, data: bytes) -> None:
        self._zip = ZipFile(BytesIO(data))
        self._left = limits.MAX_UNPACKED_BYTES
        self._names = {name.lower(): name for name in self._zip.namelist()}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._names

    def read(self, name: str) -> bytes:
        """Returns the bytes of a part."""
        with self._open(name, limits.MAX_PART_BYTES) as part:
            # With a size, zipfile inflates no more than that even if the header lies.
            return part.read(limits.MAX_PART_BYTES)

    def xml(self, name: str) -> Element:
        """Returns the root of a part."""
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.read(name), parser)

    def xml_if_any(self, name: str) -> Element:
        """Returns the root of a part, or an empty element if there is no such part."""
        return self.xml(name) if name in self else etree.Element("none")

    def stream(self, name: str, *tags: str) -> Iterator[Element]:
        """Yields the elements with these names one at a time, from a part too large to hold."""
        with self._open(name, limits.MAX_UNPACKED_BYTES) as part:
            wanted = [f"{{*}}{each}" for each in tags]
            for _, element in etree.iterparse(part, tag=wanted, resolve_entities=False):
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]

    def links(self, name: str) -> dict[str, tuple[str, str]]:
        """Returns a part's links within the package, by id: each target's kind and name."""
        folder, file = posixpath.split(name)
        return {
            link.get("Id", ""): (
                posixpath.basename(link.get("Type", "")),
                posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/"),
            )
            for link in self.xml_if_any(posixpath.join(folder, "_rels", f"{file}.rels"))
            if (target := link.get("Target")) and link.get("TargetMode") != "External"
        }

    def main(self) -> str:
        """Returns the name of an Office file's main part."""
        return dict(self.links("").values())["officeDocument"]

    def embedded(self, name: str, place: str = "") -> Iterator[Attachment | Unread]:
        """Yields the files that are embedded in a part."""
        for kind, target in sorted(set(self.links(name).values())):
            file = posixpath.basename(target)
            if kind in ("package", "aFChunk") and target in self:
                yield Attachment(file, self.read(target))
            elif kind in ("oleObject", "package", "aFChunk"):
                yield unread_object(file, place)

    def _open(self, name: str, limit: int) -> IO[bytes]:
        info = self._zip.getinfo(self._names.get(name.lower(), name))
        self._left -= info.file_size
        if info.file_size > limit or self._left < 0:
            megabytes = min(limit, limits.MAX_UNPACKED_BYTES) // 10**6
            raise Unread("limit", f"It unpacks to more than {megabytes} MB. Split it.")
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Unread("damaged", "Office does not compress files this way. Save it again.")
        return self._zip.open(info)


def unread_object(name: str, place: str = "") -> Unread:
    """Returns the problem for an embedded object that only its own program can open."""
    return Unread("skipped", f"An embedded object ({name}) was not read. Save it as a file.", place)


def packed(parts: Mapping[str, str]) -> bytes:
    """Returns a least Office file, whose main part is the first of these."""
    link = f'<Relationship Id="main" Type="{LINKS}/officeDocument" Target="{next(iter(parts))}"/>'
    with ZipFile(buffer := BytesIO(), "w") as file:
        for name, xml in {"_rels/.rels": relationships(link), **parts}.items():
            file.writestr(name, xml)
    return buffer.getvalue()


def relationships(links: str) -> str:
    """Returns the part that holds these links."""
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{links}</Relationships>'


def tag(element: Element) -> str:
    """Returns an element's local name."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """Returns the attribute with this local name. It is empty if there is none."""
    items = element.items() if element is not None else []
    return next((str(text) for key, text in items if str(key).rpartition("}")[2] == name), "")


def child(element: Element | None, path: str) -> Element | None:
    """Returns the first descendant at a path of local names, such as "pPr/pStyle"."""
    for name in path.split("/"):
        element = None if element is None else next(element.iterchildren(f"{{*}}{name}"), None)
    return element


def value(element: Element | None, path: str) -> str:
    """Returns the `val` of the descendant at a path. It is empty if there is none."""
    return attribute(child(element, path), "val")


def is_on(switch: Element | None) -> bool:
    """Returns whether a switch such as `<w:strike/>` is there, and not turned off."""
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def integer(text: str | None, default: int) -> int:
    """Returns the count that an attribute gives, or the default if it gives none."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 10 else default
