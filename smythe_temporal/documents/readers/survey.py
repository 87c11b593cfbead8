"""Looks an XLSX file over before calamine reads it.

Running out of memory in Rust aborts the process, so a file that would must be refused first.
The same pass finds what calamine passes over.
"""

import re
from collections.abc import Iterator

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers import office
from smythe_temporal.documents.readers.office import Package
from smythe_temporal.documents.readers.parts import Part, Unread
from smythe_temporal.documents.spec import Section

FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""")
_NO_RESULT = re.compile(rb"(?:</f>|<f [^<>]*/>)(?:<v ?/>|<v></v>)?</c>")
_EMPTY_STRING = re.compile(rb't="str"[^<>]*><f[^<>]*>(?:[^<>]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_SHARED = re.compile(rb"""\st=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d+)""")
_STRINGS = "xl/sharedstrings.xml"


def survey(package: Package) -> Iterator[Part]:
    sheets = {part: f"sheet {name}" for part, name in sheet_parts(package).items()}
    strings = package.read(_STRINGS) if _STRINGS in package.names else b""
    sizes = [len(string) for string in re.split(rb"<(?:\w+:)?si\b", strings)[1:]]
    for name in package.names:
        if name in sheets:
            xml = package.read(name)
            _check_size(xml, sizes, sheets[name])
            yield from _blank_cells(xml, sheets[name])
            yield from _beside_cells(package, name, sheets[name])
        elif name.endswith((".xml", ".rels")) and name != _STRINGS:
            package.read(name)


def sheet_parts(package: Package) -> dict[str, str]:
    """The name of each sheet, by the name of its part."""
    main = package.main()
    if not main.endswith(".xml"):
        raise Unread("unknown", "It is a binary workbook. Save it as XLSX.")
    links = package.links(main)
    return {
        link[1].lower(): sheet.get("name", "")
        for sheet in package.xml(main).iterfind("{*}sheets/{*}sheet")
        if (link := links.get(office.attribute(sheet, "id")))
    }


def _check_size(xml: bytes, string_sizes: list[int], place: str) -> None:
    if _area(xml) > limits.MAX_CELLS:
        reason = f"Its {place} spans over {limits.MAX_CELLS:,} cells. Clear far cells, or split it."
        raise Unread("limit", reason)
    # A shared string is stored once, but copied for every cell that shows it.
    used = (int(cell[1]) for cell in _SHARED.finditer(xml))
    if sum(string_sizes[at] for at in used if at < len(string_sizes)) > limits.MAX_UNPACKED_BYTES:
        raise Unread("limit", f"Its {place} holds too much text. Split it.")


def _blank_cells(xml: bytes, place: str) -> Iterator[Unread]:
    if (count := len(_NO_RESULT.findall(xml)) - len(_EMPTY_STRING.findall(xml))) > 0:
        reason = f"Formulas with no saved result: {count}. Open it in Excel and save it."
        yield Unread("skipped", reason, place)
    if count := xml.count(b' t="e"'):
        reason = f"Cells with an error such as #REF!, read as empty: {count}. See them in Excel."
        yield Unread("skipped", reason, place)


def _beside_cells(package: Package, name: str, place: str) -> Iterator[Part]:
    for kind, target in package.links(name).values():
        if kind == "comments":
            notes = package.xml(target).iterfind(".//{*}comment")
            yield Section(text="\n".join(map(_comment, notes)), place=f"{place}, comments")
        elif kind == "drawing":
            text = "\n".join(office.lines(package.xml(target)))
            yield Section(text=text, place=f"{place}, text boxes")
        yield from office.embedded(kind, target)


def _comment(note: office.Element) -> str:
    return f"{note.get('ref')}: " + "".join(each.text or "" for each in note.iter("{*}t"))


def _area(xml: bytes) -> int:
    columns, height = set(), 0
    for cell in FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    return height * max(map(column_number, columns), default=0)


def column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[:-9:-1]))
