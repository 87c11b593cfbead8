"""Pairs the statements of two texts, by their evidence first and then by their words."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from markdown_it import MarkdownIt

from smythe_temporal.documents.citations import parse_citations
from smythe_temporal.spec.words import words_of

ALIKE = 0.5
"""The share of their words that two statements with no evidence in common must have."""
MOST_COMPARISONS = 250_000
EVIDENCE_WORDS = 5
_STATEMENTS = ("paragraph_open", "tr_open", "fence", "code_block", "html_block")


@dataclass(frozen=True)
class Statement:
    """A paragraph, an item of a list or a row of a table."""

    section: str
    text: str

    @cached_property
    def words(self) -> frozenset[str]:
        """Its distinct words."""
        return frozenset(words_of(self.text))

    @cached_property
    def evidence(self) -> set[tuple[str, ...]]:
        """Each run of words that it quotes, after its file, so that overlapping quotes meet."""
        quotes = ((each.file, words_of(each.quote)) for each in parse_citations(self.text))
        return {
            (file, *words[start : start + EVIDENCE_WORDS])
            for file, words in quotes
            for start in range(max(len(words) - EVIDENCE_WORDS + 1, bool(words)))
        }

    def likeness(self, other: "Statement") -> float:
        """Returns the share of their words that both have."""
        return len(self.words & other.words) / (len(self.words | other.words) or 1)


def statements_in(text: str) -> list[Statement]:
    """Returns the statements of Markdown, or the values of JSON, in order."""
    try:
        if isinstance(value := json.loads(text), dict | list):
            return list(_values(value, ""))
    except (ValueError, RecursionError):
        pass
    lines, section, found = re.split(r"\r\n?|\n", text), "", []
    for token in MarkdownIt().enable("table").parse(text):
        said = " ".join(" ".join(lines[slice(*token.map)]).split()) if token.map else ""
        if token.type == "heading_open":
            section = said.strip("#=- ")
            found.append(Statement("", section))  # a heading may itself be a verdict
        elif token.type in _STATEMENTS:
            found.append(Statement(section, re.sub(r"^(?:[-*+]|\d+[.)]) ", "", said)))
    return found


def differences(
    old: list[Statement], new: list[Statement]
) -> list[tuple[Statement | None, Statement | None]]:
    """Returns each statement that differs beside its counterpart, if it has one."""
    old, new = _without(old, new), _without(new, old)
    partner: dict[int, int] = {}
    taken: set[int] = set()
    for candidates in (_sharing_evidence(old, new), _alike(old, new)):
        for before, after in sorted(candidates, key=lambda x: (-old[x[0]].likeness(new[x[1]]), x)):
            if after not in partner and before not in taken:
                partner[after] = before
                taken.add(before)
    now = [(old[partner[n]] if n in partner else None, each) for n, each in enumerate(new)]
    return [*now, *((each, None) for n, each in enumerate(old) if n not in taken)]


def _values(value: object, place: str) -> Iterator[Statement]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _values(item, f"{place}.{key}".removeprefix("."))
    else:
        for item in value if isinstance(value, list) else [value]:
            said = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
            yield Statement(place, said)


def _without(these: list[Statement], those: list[Statement]) -> list[Statement]:
    """A statement that has moved to another section is left in, since that may be its severity."""
    others, left = Counter(those), []
    for each in these:
        others[each] -= 1
        left += [each] if others[each] < 0 else []
    return left


def _sharing_evidence(old: list[Statement], new: list[Statement]) -> set[tuple[int, int]]:
    by_evidence = defaultdict(list)
    for number, each in enumerate(old):
        for run in each.evidence:
            by_evidence[run].append(number)
    return {(o, n) for n, each in enumerate(new) for run in each.evidence for o in by_evidence[run]}


def _alike(old: list[Statement], new: list[Statement]) -> Iterator[tuple[int, int]]:
    sections: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, statements in enumerate((old, new)):
        for number, each in enumerate(statements):
            sections[each.section][side].append(number)
    for before, after in sections.values():
        if len(before) * len(after) <= MOST_COMPARISONS:
            for o, n in product(before, after):
                # Findings from different passages are two, however alike their words.
                is_only = len(before) == len(after) == 1
                if not (old[o].evidence and new[n].evidence) and (
                    is_only or old[o].likeness(new[n]) >= ALIKE
                ):
                    yield o, n
