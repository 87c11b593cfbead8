"""Numbers as an XLSX cell shows them: 15% for 0.15. Calamine gives only the value."""

import re
from decimal import ROUND_HALF_UP, Decimal, localcontext

from smythe_temporal.documents.readers.office import Package

# The built-in currency formats are left out, since their sign depends on who opens the file.
_BUILT_IN = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_BUILT_IN |= dict.fromkeys(("37", "38"), "#,##0;(#,##0)")
_BUILT_IN |= dict.fromkeys(("39", "40"), "#,##0.00;(#,##0.00)")
_WORDS = r'(?:"[^"]*"|[\\_*].|\[(?:\$[^\]]*|[A-Za-z]+ ?\d*)\]|[-+$€£¥₹%() x])*'
_FORMAT = re.compile(rf"({_WORDS})([#,]*0[0,]*?|#[#,]*?)(?:\.(0+))?(,*)({_WORDS})")
_MARKUP = re.compile(r'"([^"]*)"|\\(.)|\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].')


def number_formats(package: Package) -> dict[int, str]:
    """The format of each cell style that has one."""
    name = dict(package.links(package.main()).values()).get("styles", "")
    if name.lower() not in package.names:
        return {}
    styles = package.xml(name)
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {each.get("numFmtId", ""): each.get("formatCode", "") for each in own}
    used = (codes.get(each.get("numFmtId", "")) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {style: code for style, code in enumerate(used) if code and len(code) < 256}


def shown(number: float, code: str) -> str | None:
    """None for a format that is more than digits between signs and words, such as a fraction."""
    sections = code.split(";")
    at = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    if re.search(r"\[[<>=]", code) or not (found := _FORMAT.fullmatch(sections[at])):
        return None
    before, whole, decimals, thousands, after = found.groups("")
    scale = 2 * _MARKUP.sub("", before + after).count("%") - 3 * len(thousands)
    with localcontext(rounding=ROUND_HALF_UP):
        size = Decimal(f"{abs(number):.15g}").scaleb(scale)
        digits = f"{size:{',' if ',' in whole else ''}.{len(decimals)}f}"
    digits = digits.zfill(whole.count("0") + len(decimals) + bool(decimals))
    before, after = (_MARKUP.sub(r"\1\2\3", words) for words in (before, after))
    # A format may tell a loss by its colour alone, and text has none.
    minus = "-" if number < 0 and not (at and re.search(r"[-(\u2212]", before + after)) else ""
    return f"{minus}{before.lstrip()}{digits}{after}"
