"""Changes to one scope's memory, inside one transaction."""

import json
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.tables import (
    Row,
    entries,
    entry_of,
    links,
    scopes,
    terms,
    vectors,
    writes,
)
from smythe_temporal.memory.terms import day, searchable, terms_of
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.memory import (
    GENERIC,
    LAYERS,
    CancelTrigger,
    CreateEdge,
    CreateEvent,
    Layer,
    Operation,
    RegisterSkill,
    SetTrigger,
    TenantScope,
    UpsertNode,
    folded,
)
from smythe_temporal.storage.database import insert


@dataclass(frozen=True)
class Draft:
    layer: Layer
    text: str
    label: str = ""
    properties: dict[str, Any] = field(default_factory=dict)
    at: datetime | None = None
    due_at: datetime | None = None
    subject: str = ""


def subject_of(layer: Layer, label: str) -> str:
    return digest(layer, folded(label))[:32]


class Writer:
    """Holds the scope's row, so that its writers take turns and numbers rise in commit order."""

    def __init__(
        self, sql: sa.Connection, scope: TenantScope, at: datetime | None, session: str, source: str
    ) -> None:
        self.sql, self.session, self.source = sql, session, source
        names = {"tenant": scope.tenant_id, "sub_tenant": scope.sub_tenant_id or ""}
        new = insert(sql, scopes).values(**names, last_number=0, indexed=0, length=0)
        held = new.on_conflict_do_update(index_elements=names, set_={"length": scopes.c.length})
        row = sql.execute(held.returning(scopes)).one()
        self.scope: int = row.id
        self.at = at or datetime.now(UTC)
        self._totals = {
            "last_number": row.last_number,
            "indexed": row.indexed,
            "length": row.length,
        }
        self._position: int | None = None

    def claim(self, key: str) -> bool:
        """False if a write with this key has been made before."""
        claim = insert(self.sql, writes).values(scope=self.scope, key=digest(key)[:32])
        return bool(self.sql.execute(claim.on_conflict_do_nothing().returning(writes)).all())

    def has_all(self, ids: Sequence[str]) -> bool:
        held = sa.select(sa.func.count()).where(
            entries.c.scope == self.scope, entries.c.id.in_(ids)
        )
        return not ids or self.sql.scalar(held) == len(set(ids))

    def apply(self, operation: Operation, id: str | None = None) -> None:
        match operation:
            case CreateEvent(text=text, label=label, properties=properties, at=at):
                self.add(Draft("episodic", text, label, properties, at), id)
            case UpsertNode(text=text, label=label, properties=properties):
                self._supersede(Draft("semantic", text, label, properties), id)
            case RegisterSkill(text=text, label=label, tools=tools):
                self._supersede(Draft("procedural", text, label, {"tools": tools or None}), id)
            case SetTrigger(text=text, label=label, due_at=due_at, when=when):
                label = label or " ".join(text[:200].split())
                draft = Draft("prospective", text, label, {"when": when or None}, due_at=due_at)
                self._supersede(draft, id)
            case CancelTrigger(label=label):
                self.close(entries.c.subject == subject_of("prospective", label), "cancelled")
            case CreateEdge():
                self._link(operation)

    def add(self, draft: Draft, id: str | None = None, state: str = "current") -> None:
        id, at = id or secrets.token_hex(12), draft.at or self.at
        properties = {name: value for name, value in draft.properties.items() if value is not None}
        self._totals["last_number"] += 1
        row = {
            "scope": self.scope,
            "number": self._totals["last_number"],
            "id": id,
            "layer": draft.layer,
            "subject": draft.subject or id,
            "state": state,
            "at": at.timestamp(),
            "due_at": draft.due_at and draft.due_at.timestamp(),
            "session": self.session,
            "position": self._next_position() if draft.layer == "episodic" else None,
            "source": self.source,
            "label": draft.label,
            "properties": json.dumps(properties),
            "text": draft.text,
        }
        self.sql.execute(entries.insert(), row)
        if state == "current" and draft.layer != "working":
            text = searchable(draft.label, draft.text, properties)
            self._index(draft.layer, terms_of(f"{text} {day(draft.due_at or at)}"))

    def close(self, which: sa.ColumnElement[bool], state: str) -> Sequence[Row]:
        """Takes current entries out of recall, and keeps them for listing."""
        which &= (entries.c.scope == self.scope) & (entries.c.state == "current")
        self._unindex(which)
        closed = entries.update().where(which).values(state=state)
        return self.sql.execute(closed.returning(entries)).all()

    def delete(self, which: sa.ColumnElement[bool]) -> Sequence[Row]:
        which &= entries.c.scope == self.scope
        self._unindex(which)
        subjects = sa.select(entries.c.subject).where(which)
        for end in (links.c.source, links.c.target):
            self.sql.execute(links.delete().where(links.c.scope == self.scope, end.in_(subjects)))
        return self.sql.execute(entries.delete().where(which).returning(entries.c.id)).all()

    def retract(self) -> None:
        """Undoes what this source wrote before: its answer has been sent back."""
        its_links = (links.c.scope == self.scope) & (links.c.written_by == self.source)
        self.sql.execute(links.delete().where(its_links))
        for row in self.close(entries.c.source == self.source, "superseded"):
            others = self._versions(row.subject, "superseded")
            if old := self.sql.execute(others.where(entries.c.source != self.source)).first():
                was, mine, self.source = entry_of(old), self.source, old.source
                fields = was.model_dump(include=set(Draft.__annotations__))
                self.add(Draft(**fields, subject=old.subject))
                self.source = mine

    def finish(self) -> None:
        self.sql.execute(scopes.update().where(scopes.c.id == self.scope).values(self._totals))

    def _supersede(self, draft: Draft, id: str | None) -> None:
        draft = replace(draft, subject=subject_of(draft.layer, draft.label))
        if row := self.sql.execute(self._versions(draft.subject, "current")).first():
            old = entry_of(row)
            if old.at > self.at and (old.text or old.properties):  # old news, arriving late
                return self.add(draft, id, "superseded")
            if draft.layer == "semantic":
                merged = old.properties | draft.properties
                draft = replace(draft, text=draft.text or old.text, properties=merged)
            self.close(entries.c.number == row.number, "superseded")
        return self.add(draft, id)

    def _versions(self, subject: str, state: str) -> sa.Select[Any]:
        mine = (entries.c.scope == self.scope) & (entries.c.subject == subject)
        newest_first = entries.c.at.desc(), entries.c.number.desc()
        return sa.select(entries).where(mine, entries.c.state == state).order_by(*newest_first)

    def _link(self, edge: CreateEdge) -> None:
        ends = {subject_of("semantic", label): label for label in (edge.source, edge.target)}
        for subject, label in ends.items():
            if not self.sql.execute(self._versions(subject, "current")).first():
                self.add(Draft("semantic", "", label, subject=subject))
        between = sa.and_(
            links.c.scope == self.scope, links.c.source.in_(ends), links.c.target.in_(ends)
        )
        if edge.relationship not in GENERIC:
            self.sql.execute(links.delete().where(between, links.c.relationship.in_(GENERIC)))
        elif self.sql.execute(sa.select(links).where(between)).first():
            return
        source, target = ends
        row = (self.scope, source, target, edge.relationship, self.source)
        self.sql.execute(insert(self.sql, links).values(row).on_conflict_do_nothing())

    def _next_position(self) -> int:
        """A new session starts far from every other, and so does a node that is in none."""
        if self._position is None:
            episodes = sa.select(entries.c.position).filter_by(
                scope=self.scope, layer="episodic", state="current", session=self.session
            )
            last = self.sql.scalar(episodes.order_by(entries.c.number.desc()).limit(1))
            alone = self.source and not self.session
            self._position = (not alone and last) or self._totals["last_number"] << 32
        self._position += 1
        return self._position

    def _index(self, layer: Layer, found: list[str]) -> None:
        entry = {"scope": self.scope, "number": self._totals["last_number"], "length": len(found)}
        rows = [
            {**entry, "layer": LAYERS.index(layer), "term": term, "count": count}
            for term, count in Counter(found).items()
        ]
        self.sql.execute(terms.insert(), rows)
        self._totals["indexed"] += 1
        self._totals["length"] += len(found)

    def _unindex(self, which: sa.ColumnElement[bool]) -> None:
        numbers = sa.select(entries.c.number).where(which)
        self.sql.execute(
            vectors.delete().where(vectors.c.scope == self.scope, vectors.c.number.in_(numbers))
        )
        gone = terms.delete().where(terms.c.scope == self.scope, terms.c.number.in_(numbers))
        removed = set(self.sql.execute(gone.returning(terms.c.number, terms.c.length)))
        self._totals["indexed"] -= len(removed)
        self._totals["length"] -= sum(length for _, length in removed)
