"""What each run cost. It holds no content, so it stays when a run is deleted."""

from collections import defaultdict
from datetime import UTC
from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa

from smythe_temporal.spec.base import digest
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.database import Database, Schema, insert
from smythe_temporal.storage.values import safe_name

_LINES = sa.Table(
    "spend_ledger",
    sa.MetaData(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("month", sa.Text, nullable=False),
    sa.Column("cost_usd", sa.Text, nullable=False),  # SQLite has no decimals
    # These tell which runs need not be read again, and are cleared when the run is deleted.
    sa.Column("folder", sa.Text, index=True),
    sa.Column("execution", sa.Text),
)
SCHEMA = Schema("ledger", [_LINES.create])


class Line(NamedTuple):
    """What one run spent on one model, which is empty where none is known."""

    key: str
    model: str
    tenant: str
    month: str
    cost_usd: Decimal


def key_of(state: RunState) -> str:
    """Returns a name that lasts through resumes, and differs when a deleted id is used again."""
    return digest(state.id, state.started_at and state.started_at.astimezone(UTC))[:32]


def lines_of(state: RunState) -> list[Line]:
    """Returns a run's cost by model, without that of a plan which another run paid for."""
    costs: dict[str, Decimal] = defaultdict(Decimal, state.cost_by_model)
    for node in () if costs else state.nodes:  # 0.1.1 kept only each node's last model
        costs[node.model or ""] += node.cost_usd
    # A state carries money as floats, whose last digits are noise.
    total = sum((node.cost_usd for node in state.nodes), Decimal(0))
    costs[""] += round(total - sum(costs.values()), 10)
    key, month = key_of(state), f"{state.started_at:%Y-%m}" if state.started_at else ""
    return [Line(key, model, state.tenant, month, cost) for model, cost in costs.items()]


class Ledger:
    """The lines of every run that has closed."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def record(self, state: RunState, execution: str | None) -> None:
        """Writes a closed run's lines, in place of those from before a resume."""
        origin = {"folder": safe_name(state.id), "execution": execution}

        def work(sql: sa.Connection) -> None:
            sql.execute(_LINES.delete().filter_by(key=key_of(state)))
            for line in lines_of(state):
                row = line._asdict() | origin | {"cost_usd": str(line.cost_usd)}
                new = insert(sql, _LINES).values(row)
                sql.execute(new.on_conflict_do_update(index_elements=["key", "model"], set_=row))

        await self._database.write(SCHEMA, work)

    async def lines(self) -> list[Line]:
        """Returns every line."""
        query = sa.select(*(_LINES.c[name] for name in Line._fields))
        rows = await self._database.read(SCHEMA, lambda sql: sql.execute(query).all())
        return [Line(*row)._replace(cost_usd=Decimal(row.cost_usd)) for row in rows]

    async def recorded(self) -> set[str]:
        """Returns the executions and the store's folders that the lines were made from."""
        query = sa.select(_LINES.c.folder, _LINES.c.execution).where(_LINES.c.folder.is_not(None))
        rows = await self._database.read(SCHEMA, lambda sql: sql.execute(query).all())
        return {name for row in rows for name in row if name}

    async def has(self, execution: str) -> bool:
        """Whether the lines of this execution have been written."""
        query = sa.select(_LINES.c.key).filter_by(execution=execution).limit(1)
        return bool(await self._database.read(SCHEMA, lambda sql: sql.scalar(query)))

    async def anonymize(self, folder: str) -> None:
        """Cuts the last tie between a deleted run and its lines."""
        change = _LINES.update().filter_by(folder=folder).values(folder=None, execution=None)
        await self._database.write(SCHEMA, lambda sql: sql.execute(change))
