"""Finds the entries that answer a query: words and meaning first, then spreading activation.

No query here joins tables. Neither database has statistics on a young memory, and both would
choose an order that reads the whole scope.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa

from smythe_temporal.memory.cipher import Cipher
from smythe_temporal.memory.matching import Matcher, Scores
from smythe_temporal.memory.spec import Layer, Link, Recollection, name_of
from smythe_temporal.memory.tables import Row, entries, entry_of, links, links_of, one_of
from smythe_temporal.memory.terms import terms_of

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


class Search:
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
        """`similar` holds the cosines of the entries that are closest in meaning."""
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
