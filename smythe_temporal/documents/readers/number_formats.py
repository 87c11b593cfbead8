"""Numbers as a cell or a chart shows them: 6.5% for 0.065.

anydoc knows Excel's format codes but applies them only to a workbook, so the numbers are put to
it as one. It cannot read our workbooks itself, since it drops hidden rows and row numbers.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from smythe_temporal.documents.readers.package import LINKS, packed, relationships
from smythe_temporal.documents.readers.render import clean

MAX_ROWS, MAX_COLUMNS = 2**20, 2**14
"""The size of a sheet, in Excel and in LibreOffice."""

_SHEETS = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_FIRST_CUSTOM_ID = 164
# Excel takes a sign such as £ or the x of 3.5x unescaped, and a colour by number. anydoc does not.
_LOOSE = re.compile(
    r'"[^"]*"|[\\_*].|(?P<colour>\[Color ?\d+\])|\[[^\]]*\]|(?P<sign>[x\x80-\uffff])'
)
# These built-in formats take their currency from the viewer, so they read as the same without one.
_WITHOUT_CURRENCY = {5: 37, 6: 38, 7: 39, 8: 40, 41: 37, 42: 37, 43: 39, 44: 39}


class Number(NamedTuple):
    """A number with its format: a code such as "0.0%", or the id of a built-in one."""

    value: float
    code: str | int = 0

    def __str__(self) -> str:
        return f"{self.value:.15g}"  # As many digits as Excel keeps, so 0.1 + 0.2 is 0.3.


def shown(numbers: Iterable[Number], from_1904: bool = False) -> dict[Number, str]:
    """Returns the text of each number. Dates read as 2031-03-31, which no locale misreads."""
    texts = {number: str(number) for number in numbers}
    if formatted := [number for number in texts if number.code not in (0, "", "General")]:
        import anydoc

        [table] = [
            b.table
            for b in anydoc.to_document(_workbook(formatted, from_1904), "xlsx").blocks
            if b.table
        ]
        for number, [slot] in zip(formatted, table.grid[1:-1], strict=True):
            runs = (
                run
                for block in (slot.cell.blocks if slot.cell else [])
                for run in block.content or []
            )
            texts[number] = signed("".join(run.text or "" for run in runs).strip(), number.value)
    return texts


def signed(text: str, value: float) -> str:
    """Returns a number's text with a minus, if its format tells a loss by colour alone."""
    is_bare = value < 0 and re.search("[1-9]", text) and not re.search("[-(\u2212\u2013△▲▼]", text)
    return f"-{text}" if is_bare else text


def _workbook(numbers: list[Number], from_1904: bool) -> bytes:
    styles = {code: at for at, code in enumerate(dict.fromkeys(each.code for each in numbers), 1)}
    ids = {
        c: _WITHOUT_CURRENCY.get(c, c) if isinstance(c, int) else _FIRST_CUSTOM_ID + at
        for c, at in styles.items()
    }
    custom = "".join(
        f'<numFmt numFmtId="{id}" formatCode={_quoted(code)}/>'
        for code, id in ids.items()
        if isinstance(code, str)
    )
    formats = "".join(f'<xf numFmtId="{id}"/>' for id in (0, *ids.values()))
    edge = "<row><c><v>0</v></c></row>"  # Blank rows at either end would be trimmed.
    rows = "".join(
        f'<row><c s="{styles[code]}"><v>{value!r}</v></c></row>' for value, code in numbers
    )
    return packed(
        {
            "xl/workbook.xml": f'<workbook {_SHEETS} xmlns:r="{LINKS}">'
            f'<workbookPr date1904="{from_1904:d}"/>'
            '<sheets><sheet name="s" sheetId="1" r:id="s"/></sheets></workbook>',
            "xl/_rels/workbook.xml.rels": relationships(
                f'<Relationship Id="s" Type="{LINKS}/worksheet" Target="sheet.xml"/>'
                f'<Relationship Id="f" Type="{LINKS}/styles" Target="styles.xml"/>'
            ),
            "xl/styles.xml": f"<styleSheet {_SHEETS}><numFmts>{custom}</numFmts>"
            f"<cellXfs>{formats}</cellXfs></styleSheet>",
            "xl/sheet.xml": f"<worksheet {_SHEETS}>"
            f"<sheetData>{edge}{rows}{edge}</sheetData></worksheet>",
        }
    )


def _quoted(code: str) -> str:
    def mended(found: re.Match[str]) -> str:
        return f'"{found[0]}"' if found["sign"] else "" if found["colour"] else found[0]

    return quoteattr(clean(_LOOSE.sub(mended, code)))
