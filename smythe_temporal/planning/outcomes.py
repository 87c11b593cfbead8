"""How past runs went, for the planner to learn from."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from statistics import median

import sqlalchemy as sa

from smythe_temporal.spec.base import View, dollars
from smythe_temporal.spec.state import Money, RunStatus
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


class PastRun(View):
    version: int = 1
    run: str
    tenant: str
    goal: str
    topology: list[str]
    shape: list[str]
    """For each node, `ID` or `ID <- DEPENDENCY, DEPENDENCY`."""
    kinds: list[str] = []
    model: str | None
    model_nodes: int
    """How many nodes called a model."""
    cost_usd: Money
    seconds: float
    status: RunStatus
    error: str | None
    revisions: list[str]
    ended_at: datetime

    def __str__(self) -> str:
        """Describes the run to another run's planner, by its shape, cost and outcome alone."""
        facts = {
            "topology": self.topology,
            "nodes": self._numbered_shape(),
            "outcome": self.status,
            "times sent back": len(self.revisions),
            "cost": dollars(self.cost_usd),
            "seconds": round(self.seconds),
        }
        return json.dumps({k: v for k, v in facts.items() if v})

    def _numbered_shape(self) -> list[str]:
        """An id such as `value-initech` tells what the run was about."""
        parts = [line.partition(" <- ") for line in self.shape]
        numbers = {id: str(number) for number, (id, _, _) in enumerate(parts, 1)}
        lines = []
        for (id, _, needs), kind in zip_longest(parts, self.kinds):
            after = ", ".join(numbers[each] for each in needs.split(", ") if each in numbers)
            lines.append(" ".join(filter(None, [numbers[id], kind, after and f"<- {after}"])))
        return lines


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, key: str, run: PastRun) -> None:
        """A resumed run's outcome replaces its earlier one."""
        row = {"run": run.run, "tenant": run.tenant, "ended": run.ended_at.timestamp()}
        row["outcome"] = self._database.conceal(run.model_dump_json(), run.tenant)
        with self._database.transaction(SCHEMA) as connection:
            statement = insert(connection, _OUTCOMES).values(key=key, **row)
            connection.execute(statement.on_conflict_do_update(index_elements=["key"], set_=row))

    def runs(self, tenant: str = "default", limit: int | None = None) -> list[PastRun]:
        """Newest first."""
        query = sa.select(_OUTCOMES.c.outcome).where(_OUTCOMES.c.tenant == tenant)
        with self._database.transaction(SCHEMA, writes=False) as connection:
            rows = connection.scalars(query.order_by(_OUTCOMES.c.ended.desc()).limit(limit))
            texts = [self._database.reveal(row, tenant) for row in rows]
        return [PastRun.model_validate_json(text) for text in texts if text]

    def recall(self, goal: str, tenant: str = "default", limit: int = 3) -> list[PastRun]:
        """The most alike by the cosine of their goals' words, with rare words counting more."""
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
        """JSON Lines, oldest first."""
        lines = (f"{run.model_dump_json()}\n" for run in reversed(self.runs(tenant)))
        Path(path).write_text("".join(lines), "utf-8")

    def forget(self, run_id: str) -> None:
        with self._database.transaction(SCHEMA) as connection:
            connection.execute(_OUTCOMES.delete().where(_OUTCOMES.c.run == run_id))


def usd_per_node(runs: Sequence[PastRun], model: str | None) -> Decimal | None:
    alike = [r for r in runs if r.model == model and r.status == "completed" and r.model_nodes]
    return median(run.cost_usd / run.model_nodes for run in alike) if alike else None


def _words(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"\w{3,}", text.casefold())} - {"the", "and", "for"}
