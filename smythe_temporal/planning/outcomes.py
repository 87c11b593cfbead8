"""How past runs went, for the planner to learn from."""

import math
import re
from collections import Counter
from pathlib import Path

import sqlalchemy as sa

from smythe_temporal.planning.spec import PastRun
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.storage.database import Database, Schema, insert

SEARCHED = 2000
"""The newest of a tenant's runs."""
LEAST_SIMILARITY = 0.2

_OUTCOMES = sa.Table(
    "planner_outcomes",
    sa.MetaData(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, nullable=False, index=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("ended", sa.Double, nullable=False),
    sa.Column("outcome", sa.LargeBinary, nullable=False),
    sa.Index("planner_outcomes_by_age", "tenant", "ended"),
)
SCHEMA = Schema("planner", [_OUTCOMES.create])


class PlannerMemory:
    """The record of every run that had a goal, from which the planner learns.

    It is in the database that SMYTHE_DATABASE names, unless it is given another.
    """

    def __init__(self, database: Database | None = None) -> None:
        self._database = database or Settings.from_environment().database()

    def record(self, key: str, run: PastRun) -> None:
        """Stores a run's outcome. That of a resumed run replaces its earlier one."""
        row = {"run": run.run, "tenant": run.tenant, "ended": run.ended_at.timestamp()}
        row["outcome"] = self._database.conceal(run.model_dump_json(), run.tenant)
        with self._database.transaction(SCHEMA) as connection:
            statement = insert(connection, _OUTCOMES).values(key=key, **row)
            connection.execute(statement.on_conflict_do_update(index_elements=["key"], set_=row))

    def runs(self, tenant: str = "default", limit: int | None = None) -> list[PastRun]:
        """Returns a tenant's runs, the newest first."""
        query = sa.select(_OUTCOMES.c.outcome).where(_OUTCOMES.c.tenant == tenant)
        with self._database.transaction(SCHEMA, writes=False) as connection:
            rows = connection.scalars(query.order_by(_OUTCOMES.c.ended.desc()).limit(limit))
            texts = [self._database.reveal(row, tenant) for row in rows]
        return [PastRun.model_validate_json(text) for text in texts if text]

    def recall(self, goal: str, tenant: str = "default", limit: int = 3) -> list[PastRun]:
        """Returns the runs whose goals are most like this one, with rare words counting more."""
        runs, wanted = self.runs(tenant, SEARCHED), _words(goal)
        words = [_words(run.goal) for run in runs]
        counts = Counter(word for each in [wanted, *words] for word in each)

        def weight(some: set[str]) -> float:
            return sum(math.log(2 + len(runs) / counts[word]) ** 2 for word in some)

        own = weight(wanted)
        scores = [weight(wanted & each) / (math.sqrt(own * weight(each)) or 1) for each in words]
        ranked = sorted(zip(scores, runs, strict=True), key=lambda pair: -pair[0])
        return [run for score, run in ranked[:limit] if score >= LEAST_SIMILARITY]

    def export(self, path: str | Path, tenant: str = "default") -> None:
        """Writes a tenant's runs to a file as JSON Lines, the oldest first."""
        lines = (f"{run.model_dump_json()}\n" for run in reversed(self.runs(tenant)))
        Path(path).write_text("".join(lines), "utf-8")

    def forget(self, run_id: str) -> None:
        """Deletes a run's outcome."""
        with self._database.transaction(SCHEMA) as connection:
            connection.execute(_OUTCOMES.delete().where(_OUTCOMES.c.run == run_id))


def _words(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"\w{3,}", text.casefold())} - {"the", "and", "for"}
