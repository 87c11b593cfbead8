"""The offline provider's way with text: it picks the sentences that best match an instruction."""

import json
import re
from collections.abc import Iterator, Sequence

_LONGEST_SENTENCE = 300
_COMMON_WORDS = {"about", "each", "from", "have", "into", "that", "their", "this", "what", "with"}
_DOCUMENT = re.compile(
    r'<(document-[0-9a-f]{16}) file=("(?:[^"\\]|\\.)*")[^\n]*\n(.*?)\n</\1>', re.S
)
_PLACE = re.compile(r"^--- (?:p\.(\d+))?.* ---$", re.MULTILINE)
_CITATION = re.compile(r'^- (\[[^\n"]+: "[^\n]+"\].*)$', re.MULTILINE)


def best(candidates: Sequence[str], instruction: str, count: int, least: int = 0) -> list[str]:
    """In their own order. Each shares at least `least` words with the instruction."""
    wanted = _stems(instruction)
    shared = {each: len(wanted & _stems(each.partition(': "')[2] or each)) for each in candidates}
    ranked = sorted(shared, key=lambda each: (-shared[each], len(each.split()) < 4))
    chosen = {each for each in ranked[:count] if shared[each] >= least}
    return [each for each in shared if each in chosen]


def sentences(text: str) -> list[str]:
    """Each one once, without headings, tags or bullets."""
    text = re.sub(r"(?m)^(#+ .*|</?[\w-]+>)$", "", text)
    whole = _sentences(text, r"\n\s*\n|\n[ \t]*[-*] ")
    cut = (f"{s[: _LONGEST_SENTENCE - 1]}…" if len(s) > _LONGEST_SENTENCE else s for s in whole)
    return list(dict.fromkeys(cut))


def has_documents(text: str) -> bool:
    """Says whether a prompt quotes a document."""
    return bool(_DOCUMENT.search(text))


def without_documents(text: str) -> str:
    """Returns a prompt without the documents that it quotes."""
    return _DOCUMENT.sub("", text)


def citations_made(text: str) -> list[str]:
    """Those of earlier offline replies."""
    return list(dict.fromkeys(_CITATION.findall(text)))


def citations_in_json(text: str) -> list[str]:
    """Those that stand in JSON strings, as in the answers of a long document's parts."""
    found = re.findall(r'\[[^\[\]\n"\\]+: \\"[^\[\]\n"\\]+\\"\]', text)
    return [each.replace('\\"', '"') for each in dict.fromkeys(found)]


def citations_possible(text: str) -> list[str]:
    """One for each plain sentence or row of the quoted documents."""
    found = []
    for _, name, body in _DOCUMENT.findall(text):
        stretches = _PLACE.split(body)
        for page, stretch in zip([None, *stretches[1::2]], stretches[::2], strict=True):
            where = json.loads(name) + (f" p.{page}" if page else "")
            quotes = _sentences(stretch, r"\n\s*\n|\n(?=[^\n]*[|\t])|\n(?=[A-Z#*-])")
            found += [f'[{where}: "{quote}"]' for quote in quotes if _is_quotable(quote)]
    return found


def _is_quotable(quote: str) -> bool:
    fits = len(quote.split()) >= 6 and len(quote) <= _LONGEST_SENTENCE
    return fits and not re.search(r'["“”\[\]]|^#', quote)


def _sentences(text: str, breaks: str) -> Iterator[str]:
    for piece in re.split(breaks + r"|(?<=[.!?])\s+(?![a-z])", f"\n{text}"):
        if sentence := " ".join(piece.split()).removeprefix("- ").removeprefix("* "):
            yield sentence


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"\w{4,}", text.lower())) - _COMMON_WORDS
    return {word.removesuffix("s")[:6] for word in words}
