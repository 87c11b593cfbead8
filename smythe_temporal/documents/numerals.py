"""Numbers as people write them: `1,250.5`, `1.250,5`, `66 2/3` and `two hundred and fifty`."""

import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction


def with_plain_i(text: str) -> str:
    """A pattern that ignores case takes Turkish's two other i's for i, and `casefold` does not."""
    return text.replace("\u0130", "I").replace("\u0131", "i")


def any_of(words: Iterable[str]) -> str:
    """Returns a pattern for any of these, longest first, however their spaces are written."""
    escaped = (re.escape(word).replace("\\ ", r"\s+") for word in sorted(words, key=len)[::-1])
    return f"(?:{'|'.join(escaped)})"


_SPELLINGS = {
    3: "thousand k",
    4: "万",
    5: "lakh lakhs",
    6: "million millions mio mln mil mn mm m",
    7: "crore crores",
    8: "亿 億",
    9: "billion billions bln bn b",
    12: "trillion tn",
}
SCALES = {
    word: Fraction(10**power) for power, words in _SPELLINGS.items() for word in words.split()
}
SCALE_WORD = any_of(word for word in SCALES if word[1:] and word != "mm")
"""A scale that is one even after a space. A letter may as well be metres."""

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())} | {"a": 1, "an": 1, "twice": 2}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_VALUES |= {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}

_GAP, _AND = r"[\s-]++", r"[\s-]++(?:and\s++)?"
_ONES, _LARGE = any_of(_SMALL.split()[1:10]), "(?:thousand|million|billion)"
_BELOW_100 = rf"(?:{any_of(_TENS.split())}(?:{_GAP}{_ONES})?|{any_of(_SMALL.split())})\b"
_BELOW_1000 = (
    rf"(?:{_BELOW_100}|a(?=\s(?:hundred|{_LARGE})))(?:{_GAP}hundred(?:{_AND}{_BELOW_100})?)?"
)
_FRACTION = rf"(?:(?:{_ONES}-{any_of(_PARTS)}s?|(?:(?:a|one)\s)?half)(?:\sof\sone(?=\sper))?)"
WORDS = (
    rf"(?:{_FRACTION}(?:\sa(?=\s{_LARGE}))?"
    rf"|{_BELOW_1000}(?:(?:{_GAP}{_LARGE},?{_AND}{_BELOW_1000}){{1,3}}(?:{_GAP}{_LARGE})?)?"
    rf"(?:\sand\s{_FRACTION})?"
    rf"|twice|{any_of(_ORDINALS.split())}(?=\s++(?:\(\w+\)\s++)?anniversary)"
    r"|(?<=within\s)an?(?=\s(?:hour|day|week|month|year)))\b"
)
"""A number in words. It stops before a scale word that multiplies all of it."""
DIGITS = (
    r"(?:(?:\d{1,3}[ -])?[1-7]/[2-8](?=\s?(?:%|per\s?cent))|\d{0,3}[¼½¾⅓⅔]"
    r"|\d{1,3}(?:[\xa0\u2009\u202f'\u2019]\d{3}){1,5}(?:[.,]\d\d?)?(?!\d)"
    r"|\d{1,3}(?: \d{3}){0,4} 000(?: \d{3}){0,3}(?:,\d\d)?(?!\d)"
    r"|(?:(?<!\w)\.)?\d{1,18}+(?:[.,]\d{1,18}+){0,6}+)"
)
"""A number in digits. Plain spaces also part numbers, so they group only a round one."""


def read(written: str, points_group: bool = False) -> tuple[Fraction, Fraction] | None:
    """Returns a number's value and what its last digit is worth, or None for the like of 1.2.3.

    `1.250` is a thousand times more with `points_group`.
    """
    if written[-1].isalpha():
        value = _of_words(written.casefold())
        return value, Fraction(1, 1 if value.denominator == 1 else 100)
    written = unicodedata.normalize("NFKC", re.sub("(?=[¼½¾⅓⅔])", " ", written)).lstrip("$")
    if part := re.fullmatch(r"(?:(\d*)[ -])?(\d)[/\u2044](\d)", written):
        return int(part[1] or 0) + Fraction(int(part[2]), int(part[3])), Fraction(1, 100)
    written = re.sub(r"[^\d.,]", "", written)
    forms = [
        r"(\d*|\d{1,3}(?:,\d{2,3})*,\d{3})(?:\.(\d+))?",
        r"(\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?",
    ]
    for form in forms[::-1] if points_group and "," not in written else forms:
        if found := re.fullmatch(form, written):
            step = Fraction(1, 10 ** len(found[2] or ""))
            return int(re.sub(r"\D", "", written)) * step, step
    return None


def _of_words(written: str) -> Fraction:
    written = re.sub(r"(?<=half)\sa\Z|\sof\sone\Z", "", written)
    total = group = Fraction(0)
    if part := re.search(rf"(?:(\w+)[\s-](?={any_of(_PARTS)})|(?=half))(\w+?)s?\Z", written):
        total, written = Fraction(_VALUES.get(part[1], 1), _PARTS[part[2]]), written[: part.start()]
    for word in re.findall(r"\w+", written):
        if word in SCALES:
            total, group = total + group * SCALES[word], Fraction(0)
        else:
            group = group * 100 if word == "hundred" else group + _VALUES.get(word, 0)
    return total + group
