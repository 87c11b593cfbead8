"""Replies as they are being written, for watchers. Nothing is ever recovered from here."""

from typing import NamedTuple

import sqlalchemy as sa

from smythe_temporal.storage.database import Database, Schema

_PIECES = sa.Table(
    "stream_pieces",
    sa.MetaData(),
    sa.Column("execution", sa.Text, primary_key=True),
    sa.Column("activity", sa.Text, primary_key=True),
    sa.Column("attempt", sa.Integer, primary_key=True),
    sa.Column("start", sa.Integer, primary_key=True),
    sa.Column("run", sa.Text, nullable=False, index=True),
    sa.Column("text", sa.LargeBinary, nullable=False),
)
SCHEMA = Schema("streams", [_PIECES.create])


class Reply(NamedTuple):
    """One attempt of the activity that writes a reply."""

    execution: str
    activity: str
    attempt: int


class Streams:
    """The pieces of the replies that are being written."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def append(self, run: str, reply: Reply, start: int, text: str) -> None:
        """Adds the piece of a reply that begins at character `start`."""
        data = self._database.conceal(text, run)
        row = _PIECES.insert().values(run=run, start=start, text=data, **reply._asdict())
        await self._database.write(SCHEMA, lambda connection: connection.execute(row))

    async def read(self, execution: str, seen: dict[Reply, int]) -> list[tuple[Reply, str]]:
        """Returns what follows the characters that were `seen` of each reply, in order."""
        c = _PIECES.c
        old = [
            (c.activity == reply.activity) & (c.attempt == reply.attempt) & (c.start < length)
            for reply, length in seen.items()
        ]
        query = sa.select(_PIECES).where(c.execution == execution, ~sa.or_(sa.false(), *old[:200]))
        ordered = query.order_by(c.activity, c.attempt, c.start)
        rows = await self._database.read(SCHEMA, lambda sql: sql.execute(ordered).all())
        pieces = [(Reply(execution, row.activity, row.attempt), row) for row in rows]
        new = [(reply, row) for reply, row in pieces if row.start >= seen.get(reply, 0)]
        return [(r, text) for r, row in new if (text := self._database.reveal(row.text, row.run))]

    async def drop(self, reply: Reply) -> None:
        """Deletes a reply's pieces, of every attempt."""
        own = (_PIECES.c.execution == reply.execution) & (_PIECES.c.activity == reply.activity)
        await self._database.write(SCHEMA, lambda sql: sql.execute(_PIECES.delete().where(own)))

    async def drop_run(self, run: str) -> None:
        """Deletes all of a run's pieces."""
        statement = _PIECES.delete().where(_PIECES.c.run == run)
        await self._database.write(SCHEMA, lambda connection: connection.execute(statement))
