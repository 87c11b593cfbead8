"""Takes what a run wrote out of one scope, and leaves the rest as if it had never been written."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.tables import VERSIONED, Row, entries, fields_of, links
from smythe_temporal.memory.writing import Author, Draft, Writer

STANDING = ("current", "superseded")
SET_ASIDE = ("withdrawn", "rejected")


def erase(writer: Writer, run: str) -> int:
    """Deletes the run's entries and links, and returns how many entries went."""
    writer.sql.execute(links.delete().filter_by(scope=writer.scope, run=run))
    gone = writer.remove(entries.c.run == run)
    _mend(writer, gone)
    return len(gone)


def restate(writer: Writer, author: Author, was: Collection[str], state: str) -> None:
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
