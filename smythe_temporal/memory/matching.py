"""Full-text search in one scope, ranked by BM25."""

import math
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from smythe_temporal.memory.spec import LAYERS, Layer
from smythe_temporal.memory.tables import Row, one_of, terms

_K1, _B = 1.2, 0.75  # BM25's usual
_MOST_TERMS = 32
_MOST_POSTINGS = 5000
_SHORTLIST = 500

Scores = dict[int, float]
"""By the entry's number."""


class Matcher:
    def __init__(self, sql: sa.Connection, scope: Row, words: Collection[str]) -> None:
        self._sql, self._scope = sql, scope
        count = sa.func.count()
        found = sa.select(terms.c.term, count).where(self._among(words))
        rarest = found.group_by(terms.c.term).order_by(count, terms.c.term).limit(_MOST_TERMS)
        self._frequencies = dict(sql.execute(rarest).all())

    def best(self, layers: Collection[Layer], wanted: int) -> Sequence[int]:
        """The commonest terms cost most and tell least, so they only rank what the others find."""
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
        """For each term, its score in each of these entries."""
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
