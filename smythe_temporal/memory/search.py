"""Finds the entries that answer a query: by words (BM25) and meaning, then spreading activation.

No query here joins tables. Neither database has statistics on a young memory, and both would choose
an order that reads the whole scope.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from Stemmer import Stemmer  # type: ignore[import-not-found]

from smythe_temporal.memory.cipher import Cipher
from smythe_temporal.memory.spec import LAYERS, Layer, Link, Recollection, name_of
from smythe_temporal.memory.tables import Row, entries, entry_of, links, links_of, one_of, terms
from smythe_temporal.spec.words import STOP_WORDS, words_of

_LONGEST_TERM = 64
_SKIPPED = STOP_WORDS - {"may"}  # the month
_ACCENTS = re.compile("[\u0300-\u036f]")
_NUMBER = re.compile(r"^0*(\d+)(?:st|nd|rd|th)?$")
# Not strftime's, which follow the locale of whichever process writes.
_MONTHS = "January February March April May June July August September October November December"

_K1, _B = 1.2, 0.75  # BM25's usual
_MOST_TERMS = 32
_MOST_POSTINGS = 5000
_SHORTLIST = 500

Scores = dict[int, float]
"""By the entry's number."""

SEEDS = 50
"""How many direct matches activation spreads from, at the least."""
DECAY = 0.5
"""What is left of an activation one turn or one link away."""
REACH = 2
MEANING = 0.5
"""The closest vector counts this much beside the best match of words."""

_SITTING_S = 6 * 3600
"""Turns further apart than this are not neighbours."""
_MOST_LINKS = 500
_PLACE = [entries.c[name] for name in ("number", "layer", "subject", "position", "at")]


def terms_of(text: str) -> list[str]:
    """Returns the search terms of an entry or a query: stemmed, without accents or stop words."""
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    words = (word.replace(",", "") for word in words_of(plain) if word not in _SKIPPED)
    # A stemmer cannot be shared between threads, and one without a cache costs nothing to make.
    stems = Stemmer("english", 0).stemWords([_NUMBER.sub(r"\1", word) for word in words])
    return [stem[:_LONGEST_TERM] for stem in stems]


def day(at: datetime) -> str:
    """Returns a date in the words that a query would use for it."""
    return f"{at.day} {_MONTHS.split()[at.month - 1]} {at.year}"


def searchable(label: str, text: str, properties: dict[str, Any]) -> str:
    """Returns an entry as the one text that is indexed and embedded."""
    details = "; ".join(f"{name}: {value}" for name, value in properties.items())
    return "\n".join(part for part in (label, text, details) if part)


class Matcher:
    """A full-text search of one scope for some terms, ranked by BM25."""

    def __init__(self, sql: sa.Connection, scope: Row, words: Collection[str]) -> None:
        self._sql, self._scope = sql, scope
        count = sa.func.count()
        found = sa.select(terms.c.term, count).where(self._among(words))
        rarest = found.group_by(terms.c.term).order_by(count, terms.c.term).limit(_MOST_TERMS)
        self._frequencies = dict(sql.execute(rarest).all())

    def best(self, layers: Collection[Layer], wanted: int) -> Sequence[int]:
        """Returns the numbers of the best entries in these layers.

        The commonest terms cost most and tell least, so they only rank what the others find.
        """
        rare, postings = [], 0
        for term, frequency in self._frequencies.items():
            if postings >= wanted and postings + frequency > _MOST_POSTINGS:
                break
            rare.append(term)
            postings += frequency
        if not rare:
            return []
        among: sa.ColumnElement[bool] = terms.c.layer.in_([LAYERS.index(layer) for layer in layers])
        if len(rare) < len(self._frequencies):
            among = one_of(terms.c.number, self._ranked(rare, among, _SHORTLIST))
        return self._ranked(self._frequencies, among, wanted)

    def scores(self, numbers: Collection[int]) -> list[Scores]:
        """Returns, for each term, its score in each of these entries."""
        found = sa.select(terms.c.term, terms.c.number, self._saturation())
        query = found.where(self._among(self._frequencies), one_of(terms.c.number, numbers))
        scores: dict[str, Scores] = {term: {} for term in self._frequencies}
        rarity = {term: self._rarity(term) for term in scores}
        for term, number, saturation in self._sql.execute(query).all():
            scores[term][number] = rarity[term] * saturation
        return list(scores.values())

    def _ranked(
        self, words: Collection[str], among: sa.ColumnElement[bool], wanted: int
    ) -> Sequence[int]:
        rarity = sa.case({term: self._rarity(term) for term in words}, value=terms.c.term)
        score = sa.func.sum(rarity * self._saturation())
        # Without the "+ 0", SQLite would walk the whole scope in order of number to save a sort.
        number = (terms.c.number + sa.literal_column("0")).label("entry")
        found = sa.select(number).where(self._among(words), among).group_by(number)
        return self._sql.scalars(found.order_by(score.desc(), number.desc()).limit(wanted)).all()

    def _among(self, words: Collection[str]) -> sa.ColumnElement[bool]:
        return sa.and_(terms.c.scope == self._scope.id, terms.c.term.in_(list(words)))

    def _rarity(self, term: str) -> float:
        frequency = self._frequencies[term]
        return math.log(1 + (max(self._scope.indexed - frequency, 0) + 0.5) / (frequency + 0.5))

    def _saturation(self) -> sa.ColumnElement[float]:
        usual: float = self._scope.length / self._scope.indexed
        count = sa.cast(terms.c["count"], sa.Double)
        length = sa.cast(terms.c.length, sa.Double)
        return count / (count + _K1 * (1 - _B) + length * (_K1 * _B / usual))


class Search:
    """One recall from one scope, which spreads from direct matches to nearby turns and links."""

    def __init__(
        self,
        sql: sa.Connection,
        scope: Row,
        cipher: Cipher,
        layers: Collection[Layer],
        spreading: bool,
    ) -> None:
        self._sql, self._scope, self._cipher, self._layers = sql, scope, cipher, layers
        self._reach = REACH if spreading else 0
        self._steps = [step for step in range(-self._reach, self._reach + 1) if step]
        self._places: dict[int, Row] = {}
        self._lifted_by: dict[int, int] = {}

    def run(self, query: str, similar: Mapping[int, float], limit: int) -> Recollection:
        """Returns the best entries. `similar` holds the cosines of those closest in meaning."""
        matcher = Matcher(self._sql, self._scope, set(map(self._cipher.blind, terms_of(query))))
        matches = matcher.best(self._layers, max(SEEDS, limit))
        seeds = self._load(entries.c.number, {*matches, *similar})
        around = {row.position + step for row in seeds if row.position for step in self._steps}
        self._load(entries.c.position, around)
        words = matcher.scores(self._places)
        weight = MEANING * max(_added(words).values(), default=1)
        meaning = _stretched({n: cosine for n, cosine in similar.items() if n in self._places})
        scores = self._spread_over_turns([*words, {n: weight * x for n, x in meaning.items()}])
        self._spread_over_links(scores, limit)
        return self._recollection(scores, limit)

    def _load(self, column: sa.Column[object], among: Collection[object]) -> Sequence[Row]:
        if not among:
            return []
        current = (entries.c.scope == self._scope.id) & (entries.c.state == "current")
        rows = self._sql.execute(sa.select(*_PLACE).where(current, one_of(column, among))).all()
        self._places |= {row.number: row for row in rows}
        return rows

    def _spread_over_turns(self, signals: Sequence[Scores]) -> Scores:
        """An entry borrows from its neighbours only what it lacks.

        So an answer gains the words of its question, and nothing from a word said over and over.
        """
        turns = {row.position: (n, row.at) for n, row in self._places.items() if row.position}
        neighbours = {
            number: [
                (turn[0], DECAY ** abs(step))
                for step in self._steps
                if (turn := turns.get(place + step)) and abs(turn[1] - at) <= _SITTING_S
            ]
            for place, (number, at) in turns.items()
        }
        spread = [dict(signal) for signal in signals]
        loans: dict[tuple[int, int], float] = defaultdict(float)
        for signal, raised in zip(signals, spread, strict=True):
            for number, score in signal.items():
                for other, weight in neighbours.get(number, ()):
                    if (gain := weight * score - raised.get(other, 0)) > 0:
                        raised[other] = weight * score
                        loans[other, number] += gain
        self._lifted_by = dict(sorted(loans, key=loans.__getitem__))  # the largest loan wins
        return _added(spread)

    def _spread_over_links(self, scores: Scores, limit: int) -> None:
        frontier = _top(scores, limit)
        for _ in range(self._reach):
            raised = set()
            for source, _, target in self._links(frontier):
                for here, there in ((source, target), (target, source)):
                    if here in frontier and DECAY * scores[here] > scores.get(there, 0):
                        scores[there], self._lifted_by[there] = DECAY * scores[here], here
                        raised.add(there)
            frontier = _top({number: scores[number] for number in raised}, limit)

    def _links(self, numbers: Iterable[int]) -> list[tuple[int, str, int]]:
        """Those that touch these entries, between the current versions of their ends."""
        facts = [row.subject for n in numbers if (row := self._places[n]).layer == "semantic"]
        mine = links_of(self._scope.id).limit(_MOST_LINKS)
        found = {
            (row.source, self._cipher.show(row.relationship), row.target)
            for end in ((links.c.source, links.c.target) if facts else ())
            for row in self._sql.execute(mine.where(end.in_(facts)))
        }
        subjects = {end for source, _, target in found for end in (source, target)}
        ends = {row.subject: row.number for row in self._load(entries.c.subject, subjects)}
        return sorted((ends[a], how, ends[b]) for a, how, b in found if a in ends and b in ends)

    def _recollection(self, scores: Scores, limit: int) -> Recollection:
        best = _top(scores, limit)
        lifts = [(self._lifted_by[each], each) for each in best if each in self._lifted_by]
        wanted = entries.c.number.in_({*best, *(source for source, _ in lifts)})
        found = {
            row.number: entry_of(row, self._cipher, round(scores[row.number] / scores[best[0]], 4))
            for row in self._sql.execute(
                entries.select().where(entries.c.scope == self._scope.id, wanted)
            )
        }
        best = [number for number in best if number in found]  # one may be forgotten meanwhile
        names = {number: name_of(entry) for number, entry in found.items()}
        return Recollection(
            entries=[found[number] for number in best],
            links=[
                Link(source=names[source], relationship=how, target=names[target])
                for source, how, target in self._links(best if self._reach else ())
                if source in best and target in best
            ],
            paths=[(names[a], names[b]) for a, b in lifts if a in names and b in names],
        )


def _added(signals: Sequence[Scores]) -> Scores:
    total: Scores = {}
    for signal in signals:
        for number, score in signal.items():
            total[number] = total.get(number, 0) + score
    return total


def _stretched(cosines: Scores) -> Scores:
    """Onto 0 to 1. Models differ in what they give unrelated texts, so the worst seed sets 0."""
    floor = min(cosines.values()) if len(cosines) >= SEEDS // 2 else 0
    best = max(cosines.values(), default=0)
    return {n: (each - floor) / (best - floor) for n, each in cosines.items() if each > floor}


def _top(scores: Scores, limit: int) -> list[int]:
    """Of two that score alike, the newer."""
    return sorted(scores, key=lambda number: (-round(scores[number], 9), -number))[:limit]
