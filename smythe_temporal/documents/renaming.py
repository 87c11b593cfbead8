"""Rewrites the names of files in a text, as from one room to the next.

What a document says is never rewritten, whether it is quoted whole or in a citation.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from smythe_temporal.documents.citations import parse_citations
from smythe_temporal.documents.pieces import quoted
from smythe_temporal.documents.room import loose
from smythe_temporal.nodes.map.spec import item_id
from smythe_temporal.spec.schemas import unfenced
from smythe_temporal.tools.built_in import LIST_OF_FILES

SHORTEST_NAME = 4
"""A shorter folder or stem is too likely to be a word or a number of the answer's own."""

_STRING = r'"(?:[^"\\]|\\.)*+"'
_DOCUMENT = re.compile(
    rf"<(?P<tag>document-[0-9a-f]{{16}}) file=(?P<file>{_STRING})[^>\n]*>\n"
    r"(?P<body>.*?)\n</(?P=tag)>",
    re.DOTALL,
)
_SUFFIX = re.compile(r"\.\w+")
_GOES_ON = re.compile(r"[\w.-]")


class Renaming:
    """Takes the names of one room's files to those that they have in another."""

    def __init__(self, moves: Mapping[str, str], before: Collection[str], after: Collection[str]):
        self._moves = moves
        self._ids = {item_id(old): item_id(new) for old, new in moves.items()}
        # Names that stay are here too, so that the end of one is not taken for another.
        whole = {name: moves.get(name, name) for name in before}
        self._spellings = self._ids | dict(_tails_of(moves, before, after)) | whole
        self._loosely = {loose(old): new for old, new in self._spellings.items() if old != new}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for name in self._spellings:
            self._lengths[name[name.rfind(".") :]].add(len(name))
        kept = "/".join({part for name in after for part in name.split("/")})
        self._gone = {part for old in moves for part in _parts(old) if part not in kept}

    def text(self, text: str) -> str:
        """Returns prose or JSON with each file under its other name."""
        if _is_json(text):
            return re.sub(_STRING, lambda found: self._json_string(found[0]), text)
        pieces, done = [], 0
        for found in _DOCUMENT.finditer(text):
            pieces += [self._prose(text[done : found.start()]), self._document(found)]
            done = found.end()
        return "".join([*pieces, self._prose(text[done:])])

    def value(self, value: Any) -> Any:
        """Does what `text` does, to a JSON value."""
        return json.loads(self.text(json.dumps(value)))

    def path(self, node: str) -> str:
        """Returns the path of a node, which may be inside a map's item for a file."""
        parts = (part.partition("~") for part in node.split("/"))
        return "/".join(self._ids.get(id, id) + mark + piece for id, mark, piece in parts)

    def speaks_of_the_past(self, answer: str, asked: str) -> bool:
        """Whether a rewritten answer still uses an old folder or stem that it was not told of."""
        stale = (part for part in self._gone if part in answer)
        return any(
            part.casefold() not in asked.casefold()
            and re.search(rf"(?<!\w){re.escape(part)}(?!\w)", answer)
            for part in stale
        )

    def _json_string(self, literal: str) -> str:
        before = json.loads(literal)
        after = self._moves.get(before) or self.text(before)
        return literal if after == before else json.dumps(after, ensure_ascii=False)

    def _document(self, found: re.Match[str]) -> str:
        file = json.loads(found["file"])
        if file == LIST_OF_FILES:
            lines = map(self._names, found["body"].split("\n"))
            return quoted(file, "\n".join(sorted(lines, key=lambda x: x.partition(" | ")[0])))
        return quoted(self._moves[file], found["body"]) if file in self._moves else found[0]

    def _prose(self, text: str) -> str:
        pieces, done = [], 0
        for citation in parse_citations(text):
            if citation.pages_at and (start := text.find(citation.file, citation.start)) >= 0:
                file = citation.file
                renamed = self._spellings.get(file) or self._loosely.get(loose(file), file)
                rest = text[start + len(file) : citation.end]
                pieces += [self._names(text[done:start]), renamed, rest]
                done = citation.end
        return "".join([*pieces, self._names(text[done:])])

    def _names(self, text: str) -> str:
        """Only a name with a suffix is looked for, since any other may be an ordinary word."""
        spans: list[tuple[int, int]] = []
        for suffix in _SUFFIX.finditer(text):
            end = suffix.end()
            starts = (end - length for length in self._lengths.get(suffix[0], ()) if length <= end)
            fitting = [
                start
                for start in starts
                if text[start:end] in self._spellings
                and not (start and _GOES_ON.match(text, start - 1))
            ]
            if fitting:
                while spans and spans[-1][1] > min(fitting):  # a message, before its attachment
                    spans.pop()
                spans.append((min(fitting), end))
        pieces, done = [], 0
        for start, end in spans:
            pieces += [text[done:start], self._spellings[text[start:end]]]
            done = end
        return "".join([*pieces, text[done:]])


def _tails_of(
    moves: Mapping[str, str], before: Collection[str], after: Collection[str]
) -> Iterator[tuple[str, str]]:
    """A file may be named without its first folders, where that fits no other."""
    old_count, new_count = (
        Counter(t for n in names for t in _tails(n)) for names in (before, after)
    )
    for old, new in moves.items():
        tails = _tails(new)
        for depth, tail in enumerate(_tails(old)):
            if old_count[tail] == 1:
                yield tail, next((each for each in tails[depth:] if new_count[each] == 1), new)


def _tails(name: str) -> list[str]:
    """Shortest first."""
    parts = name.split("/")
    return ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]


def _parts(name: str) -> list[str]:
    *folders, file = name.split("/")
    return [each for each in [*folders, file.rpartition(".")[0]] if len(each) >= SHORTEST_NAME]


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(unfenced(text)), dict | list)
    except (ValueError, RecursionError):
        return False
