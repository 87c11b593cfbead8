"""Finds what a run wrote to memory, and takes it out as if it had never been written."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from smythe_temporal.memory.spec import TenantScope
from smythe_temporal.memory.tables import (
    SCHEMA,
    VERSIONED,
    Row,
    entries,
    erase_empty_scopes,
    fields_of,
    links,
    scope_of,
    scopes,
    turns,
)
from smythe_temporal.memory.writing import Author, Draft, Writer

if TYPE_CHECKING:
    from smythe_temporal.memory.api import Memory

_SOURCES = (entries.c.source, links.c.written_by)
_EVERY_REVISION = 2**31 - 1

STANDING = ("current", "superseded")
SET_ASIDE = ("withdrawn", "rejected")


class RunMemory:
    """A view of what the nodes of one run have written to a memory, in any scope."""

    def __init__(self, memory: "Memory", run: str) -> None:
        self._memory, self._run = memory, run

    async def untraced(self) -> set[str]:
        """Returns the sources that begin with the run's id, of rows that do not name their run.

        0.1.1 kept only `RUN/NODE`, and both may hold slashes, so some may be another run's.
        """
        start = f"{self._run}/"
        each = [
            sa.select(source).where(
                source.table.c.run.is_(None), sa.func.substr(source, 1, len(start)) == start
            )
            for source in _SOURCES
        ]
        return await self._memory.read(lambda sql: set(sql.scalars(sa.union(*each))))

    async def adopt(self, sources: Collection[str]) -> None:
        """Records that these of `untraced` are the run's."""

        def work(sql: sa.Connection) -> None:
            for source in _SOURCES if sources else ():
                table = source.table
                each = table.update().where(table.c.run.is_(None), source == sa.bindparam("name"))
                sql.execute(each.values(run=self._run), [{"name": name} for name in sources])

        await self._memory.database.write(SCHEMA, work)

    async def count(self, untraced: Collection[str] = ()) -> int:
        """Returns how many entries `erase` would delete, were these sources adopted."""

        def work(sql: sa.Connection) -> int:
            number = sa.select(sa.func.count()).select_from(entries)
            each = [number.filter_by(run=None, source=source) for source in untraced]
            return sum(sql.scalar(one) or 0 for one in [number.filter_by(run=self._run), *each])

        return await self._memory.read(work)

    async def require_key(self) -> None:
        """Raises `MissingKey` if `erase` would: it has to mend the facts that built on these."""
        for scope in (await self._scopes(lambda source: source.table.c.run == self._run)).values():
            await self._memory.entries(scope, limit=1)

    async def erase(self) -> None:
        """Deletes it all, and each scope that is left empty, whose name may be a company's."""
        found = await self._scopes(lambda source: source.table.c.run == self._run)
        for scope in found.values():
            await self._memory.write(scope, partial(_erase, run=self._run))
        await self._memory.database.write(SCHEMA, partial(erase_empty_scopes, among=list(found)))
        await self.release()

    async def release(self) -> None:
        """Keeps it all as no run's, so that a later run of the same id has no say in it."""

        def work(sql: sa.Connection) -> None:
            for table in (entries, links):
                sql.execute(table.update().filter_by(run=self._run).values(run=""))
            sql.execute(turns.delete().filter_by(run=self._run))

        await self._memory.database.write(SCHEMA, work)

    async def withdraw(self, revisions: Mapping[str, int]) -> None:
        """Takes out of recall, for good, what each node wrote before that revision of it."""
        for node, revision in revisions.items():
            await self._restate(node, revision, (*STANDING, "rejected"), "withdrawn")

    async def reject(self, nodes: Collection[str]) -> None:
        """Takes what these nodes wrote out of recall, until `reinstate`."""
        for node in nodes:
            await self._restate(node, _EVERY_REVISION, STANDING, "rejected")

    async def reinstate(self) -> None:
        """Puts back what was rejected: the run was resumed, and approved after all."""
        each = [
            sa.select(source).where(source.table.c.run == self._run).filter_by(state="rejected")
            for source in _SOURCES
        ]
        for source in await self._memory.read(lambda sql: sql.scalars(sa.union(*each)).all()):
            node = source.removeprefix(f"{self._run}/")
            await self._restate(node, _EVERY_REVISION, ["rejected"], "current")

    async def _restate(self, node: str, revision: int, was: Collection[str], state: str) -> None:
        author = Author.of(self._run, node, revision)

        def written(source: sa.Column[Any]) -> sa.ColumnElement[bool]:
            run = source.table.c.run
            return ((run == self._run) | run.is_(None)) & (source == author.source)

        if found := await self._scopes(written):
            await self.adopt([author.source])
        for scope in found.values():
            work = partial(_restate, author=author, was=was, state=state)
            await self._memory.write(scope, work)

    async def _scopes(
        self, which: Callable[[sa.Column[Any]], sa.ColumnElement[bool]]
    ) -> dict[int, TenantScope]:
        ids = sa.union(*(sa.select(each.table.c.scope).where(which(each)) for each in _SOURCES))
        query = scopes.select().where(scopes.c.id.in_(ids))
        rows = await self._memory.read(lambda sql: sql.execute(query).all())
        return {row.id: scope_of(row) for row in rows}


def _erase(writer: Writer, run: str) -> int:
    """Deletes the run's entries and links, and returns how many entries went."""
    writer.sql.execute(links.delete().filter_by(scope=writer.scope, run=run))
    gone = writer.remove(entries.c.run == run)
    _mend(writer, gone)
    return len(gone)


def _restate(writer: Writer, author: Author, was: Collection[str], state: str) -> None:
    """Changes the state of what a node wrote before `author.revision`, where it is one of `was`."""

    def chosen(source: sa.Column[Any]) -> sa.ColumnElement[bool]:
        c = source.table.c
        mine = (c.scope == writer.scope) & (source == author.source) & c.state.in_(was)
        return mine & (c.run == author.run) & (c.revision < author.revision)

    sql, which = writer.sql, chosen(entries.c.source)
    sql.execute(links.update().where(chosen(links.c.written_by)).values(state=state))
    rows = sql.execute(entries.select().where(which).order_by("number")).all()
    for row in rows:
        _rewrite(writer, row, state, writer.draft_of(row))
    _mend(writer, rows)


def _mend(writer: Writer, changed: Sequence[Row]) -> None:
    for subject, row in {row.subject: row for row in changed if row.layer in VERSIONED}.items():
        if not _refold(writer, subject):
            _keep_linked(writer, subject, writer.cipher.show(row.label))


def _refold(writer: Writer, subject: str) -> bool:
    """Works out again what each version inherits, and which is current. False if none stands."""
    rows = writer.sql.execute(entries.select().filter_by(scope=writer.scope, subject=subject))
    versions = [(row, writer.draft_of(row)) for row in rows]
    versions.sort(key=lambda pair: (pair[1].says_something, pair[0].at, pair[0].number))
    standing = [row for row, _ in versions if row.state not in SET_ASIDE]
    before: dict[str, Any] = {}
    for row, draft in versions:
        own = fields_of(draft.text, draft.properties)
        fields = {name: value for name, value in own.items() if name not in draft.inherited}
        fields |= {name: before[name] for name in draft.inherited if name in before}
        state = row.state
        if state in STANDING:
            state = "current" if row is standing[-1] else "superseded"
        if state not in SET_ASIDE:
            before |= fields
        if state != row.state or fields != own:
            properties = {name[1:]: value for name, value in fields.items() if name != "text"}
            text = fields.get("text", "")
            _rewrite(writer, row, state, replace(draft, text=text, properties=properties))
    return bool(standing)


def _rewrite(writer: Writer, row: Row, state: str, draft: Draft) -> None:
    """What returns to recall takes a new number, since vectors are made in order of number."""
    writer.remove(entries.c.number == row.number)
    kept = {"session", "position", "source", "run", "revision"}
    kept |= set() if state == "current" else {"number"}
    writer.add(draft, row.id, state, **{name: getattr(row, name) for name in kept})


def _keep_linked(writer: Writer, subject: str, label: str) -> None:
    """Whoever else has linked to a label has named it too, so it stays as theirs."""
    mine = links.select().filter_by(scope=writer.scope, state="current")
    touching = mine.where((links.c.source == subject) | (links.c.target == subject))
    if link := writer.sql.execute(touching).first():
        draft = Draft("semantic", "", label, subject=subject)
        writer.add(draft, source=link.written_by, run=link.run, revision=link.revision)
