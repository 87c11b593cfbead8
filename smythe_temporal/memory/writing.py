"""Changes to one scope's memory, inside one transaction, and what is written of a turn."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

import sqlalchemy as sa

from smythe_temporal.memory.cipher import under_current_key
from smythe_temporal.memory.search import day, searchable, terms_of
from smythe_temporal.memory.spec import (
    GENERIC,
    LAYERS,
    LONGEST_TEXT,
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
    storable,
)
from smythe_temporal.memory.tables import (
    Row,
    entries,
    entry_of,
    fields_of,
    links,
    names_of,
    scopes,
    terms,
    turns,
    vectors,
    writes,
)
from smythe_temporal.spec.base import digest
from smythe_temporal.storage.database import Database, insert

_PIECE_CHARS = 1000
_HEADING_CHARS = 160
_BREAKS = [re.compile(rf"(?s).{{{_PIECE_CHARS // 3},}}{end}") for end in (r"\n\n", r"[.\n]\s", " ")]


@dataclass(frozen=True)
class Draft:
    """An entry that is about to be stored."""

    layer: Layer
    text: str
    label: str = ""
    properties: dict[str, Any] = field(default_factory=dict)
    at: datetime | None = None
    due_at: datetime | None = None
    subject: str = ""
    inherited: Sequence[str] = ()
    """The parts that it took from the version before it, as `fields_of` names them."""

    @property
    def says_something(self) -> bool:
        """Whether it is more than a label, made as the end of a link."""
        return bool(self.text or self.properties)


@dataclass(frozen=True)
class Author:
    """The answer that a write comes from. It is blank for a caller's own write."""

    run: str = ""
    source: str = ""
    revision: int = 0

    @classmethod
    def of(cls, run: str, node: str, revision: int) -> Self:
        """Returns the author that is this revision of a node."""
        return cls(run, f"{run}/{node}", revision)


class Writer:
    """The one way to change a scope, for the length of a transaction.

    Holds the scope's row, so that its writers take turns and numbers rise in commit order.
    """

    def __init__(
        self,
        sql: sa.Connection,
        database: Database,
        scope: TenantScope,
        at: datetime | None = None,
        session: str = "",
        author: Author | None = None,
    ) -> None:
        self.sql, self.session, self._author = sql, session, author or Author()
        if self._author.run and sql.scalar(turns.select().filter_by(run=self._author.run)):
            self._author = replace(self._author, run="")  # an agent's memories outlive its turns
        names = names_of(scope)
        new = insert(sql, scopes).values(**names, last_number=0, indexed=0, length=0)
        held = new.on_conflict_do_update(index_elements=names, set_={"length": scopes.c.length})
        row = sql.execute(held.returning(scopes)).one()
        self.scope: int = row.id
        self.cipher = under_current_key(sql, database, row)
        self.at = at or datetime.now(UTC)
        self._totals = {
            "last_number": row.last_number,
            "indexed": row.indexed,
            "length": row.length,
        }
        self._position: int | None = None

    def claim(self, key: str) -> bool:
        """Records a write's key. Returns False if a write with this key has been made before."""
        claim = insert(self.sql, writes).values(scope=self.scope, key=digest(key)[:32])
        return bool(self.sql.execute(claim.on_conflict_do_nothing().returning(writes)).all())

    def has_all(self, ids: Sequence[str]) -> bool:
        """Whether the scope still holds every one of these entries."""
        held = sa.select(sa.func.count()).where(
            entries.c.scope == self.scope, entries.c.id.in_(ids)
        )
        return not ids or self.sql.scalar(held) == len(set(ids))

    def apply(self, operation: Operation, id: str | None = None) -> None:
        """Makes one operation. `id` is for the entry that it adds."""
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
                self.close(entries.c.subject == self._subject("prospective", label), "cancelled")
            case CreateEdge():
                self._link(operation)

    def add(
        self, draft: Draft, id: str | None = None, state: str = "current", **columns: Any
    ) -> None:
        """Stores an entry. `columns` are those of an older row that it replaces."""
        id, at = id or secrets.token_hex(12), draft.at or self.at
        properties = {name: value for name, value in draft.properties.items() if value is not None}
        if draft.layer == "episodic" and "position" not in columns:
            columns["position"] = self._next_position()
        self._totals["last_number"] += 1
        hide = self.cipher.hide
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
            "label": hide(draft.label),
            "properties": hide(json.dumps(properties)),
            "text": hide(draft.text),
            "inherited": hide(json.dumps(draft.inherited)),
        }
        self.sql.execute(entries.insert(), row | asdict(self._author) | columns)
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
        """Deletes entries, with every link to their labels."""
        subjects = sa.select(entries.c.subject).where(which, entries.c.scope == self.scope)
        for end in (links.c.source, links.c.target):
            self.sql.execute(links.delete().where(links.c.scope == self.scope, end.in_(subjects)))
        return self.remove(which)

    def remove(self, which: sa.ColumnElement[bool]) -> Sequence[Row]:
        """Deletes entries, with their terms and vectors."""
        which &= entries.c.scope == self.scope
        self._unindex(which)
        return self.sql.execute(entries.delete().where(which).returning(entries)).all()

    def draft_of(self, row: Row) -> Draft:
        """Returns what `add` was given for a row."""
        fields = entry_of(row, self.cipher).model_dump(include=set(Draft.__annotations__))
        inherited = json.loads(self.cipher.show(row.inherited))
        return Draft(**fields, subject=row.subject, inherited=inherited)

    def finish(self) -> None:
        """Stores the scope's totals, which must be the last thing in the transaction."""
        self.sql.execute(scopes.update().where(scopes.c.id == self.scope).values(self._totals))

    def _subject(self, layer: Layer, label: str) -> str:
        return self.cipher.blind(digest(layer, folded(label))[:32])

    def _supersede(self, draft: Draft, id: str | None) -> None:
        draft = replace(draft, subject=self._subject(draft.layer, draft.label))
        if row := self._current(draft.subject):
            old = self.draft_of(row)
            if row.at > self.at.timestamp() and old.says_something:  # old news, arriving late
                return self.add(draft, id, "superseded")
            if draft.layer == "semantic":
                unsaid = {k: v for k, v in old.properties.items() if k not in draft.properties}
                inherited = [x for x in fields_of("", unsaid) if x != "text" or not draft.text]
                text, merged = draft.text or old.text, old.properties | draft.properties
                draft = replace(draft, text=text, properties=merged, inherited=inherited)
            self.close(entries.c.number == row.number, "superseded")
        return self.add(draft, id)

    def _current(self, subject: str) -> Row | None:
        query = entries.select().filter_by(scope=self.scope, subject=subject, state="current")
        return self.sql.execute(query).first()

    def _link(self, edge: CreateEdge) -> None:
        ends = {self._subject("semantic", label): label for label in (edge.source, edge.target)}
        for subject, label in ends.items():
            if not self._current(subject):
                self.add(Draft("semantic", "", label, subject=subject))
        between = sa.and_(
            links.c.scope == self.scope, links.c.source.in_(ends), links.c.target.in_(ends)
        )
        if edge.relationship not in GENERIC:
            generic = links.c.kind.in_(map(self.cipher.blind, GENERIC))
            self.sql.execute(links.delete().where(between, generic))
        elif self.sql.execute(links.select().where(between).filter_by(state="current")).first():
            return
        (source, target), author = ends, self._author
        key = {"scope": self.scope, "source": source, "target": target}
        key |= {"kind": self.cipher.blind(edge.relationship), "written_by": author.source}
        rest = {"state": "current", "run": author.run, "revision": author.revision}
        new = insert(self.sql, links).values(
            **key, **rest, relationship=self.cipher.hide(edge.relationship)
        )
        self.sql.execute(new.on_conflict_do_update(index_elements=key, set_=rest))

    def _next_position(self) -> int:
        """A new session starts far from every other, and so does a node that is in none."""
        if self._position is None:
            episodes = sa.select(entries.c.position).filter_by(
                scope=self.scope, layer="episodic", state="current", session=self.session
            )
            last = self.sql.scalar(episodes.order_by(entries.c.number.desc()).limit(1))
            alone = self._author.source and not self.session
            self._position = (not alone and last) or (self._totals["last_number"] + 1) << 32
        self._position += 1
        return self._position

    def _index(self, layer: Layer, found: list[str]) -> None:
        entry = {"scope": self.scope, "number": self._totals["last_number"], "length": len(found)}
        rows = [
            {**entry, "layer": LAYERS.index(layer), "term": term, "count": count}
            for term, count in Counter(map(self.cipher.blind, found)).items()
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


@dataclass(frozen=True)
class FinishedTurn:
    """A turn that has its answer, and all that is to be written of it."""

    key: str
    goal: str
    asked: str
    answer: str
    is_conversation: bool
    layers: Collection[Layer]
    operations: Sequence[Operation]
    fired: Sequence[str]
    recalled: Sequence[str]

    def write(self, writer: Writer) -> bool:
        """Writes the turn once. Returns False if it is left out, as it recalled what is gone."""
        may_be_kept = writer.has_all(self.recalled)
        if not writer.claim(self.key):
            return may_be_kept
        if self.fired:
            writer.close(entries.c.id.in_(self.fired), "fired")
        if not may_be_kept:
            return False
        for draft in self._drafts():
            if draft.layer in self.layers and draft.text.strip():
                writer.add(draft)
        for operation in self.operations:
            writer.apply(operation)
        return True

    def _drafts(self) -> Iterator[Draft]:
        """They share a subject, so that to forget one is to forget the turn."""
        asked, answer = storable(self.asked), storable(self.answer)
        if not self.is_conversation:
            # A piece from the middle of a report may never say what the report is about.
            about = [" ".join(storable(x).split())[:_HEADING_CHARS] for x in (self.goal, asked)]
            for piece in _pieces(answer):
                yield Draft("episodic", piece, " / ".join(filter(None, about)), subject=self.key)
            return
        for role, text in (("user", asked), ("assistant", answer)):
            yield Draft("working", text[:LONGEST_TEXT], "", {"role": role}, subject=self.key)
            for piece in _pieces(text):
                yield Draft("episodic", f"{role.title()}: {piece}", subject=self.key)


def _pieces(text: str) -> Iterator[str]:
    """Short enough that several fit a turn's budget, and ending where the text pauses."""
    start = 0
    while start < len(text):
        end = start + _PIECE_CHARS
        if end < len(text):
            pauses = (each.match(text, start, end) for each in _BREAKS)
            end = next((pause.end() for pause in pauses if pause), end)
        if piece := text[start:end].strip():
            yield piece
        start = end
