"""Chooses what a turn is reminded of, within a budget of tokens."""

import json
import re
from datetime import datetime

import sqlalchemy as sa

from smythe_temporal.memory.config import MemoryConfig, Missing, Said, latest
from smythe_temporal.memory.domains import Survey
from smythe_temporal.memory.filter import TAGS
from smythe_temporal.memory.spec import BYTES_PER_TOKEN, Entry, Recollection, TenantScope, name_of
from smythe_temporal.memory.store import MemoryStore
from smythe_temporal.memory.tables import entries, entries_of
from smythe_temporal.memory.terms import terms_of

_MOST_MESSAGES = 200
_FRAME_BYTES = 80
"""The tags around the two inputs."""
_KINDS = {"episodic": "earlier", "semantic": "fact", "procedural": "skill"}
_TAG = re.compile(f"<(?=/?(?:{'|'.join(TAGS)}))")


class Reminder:
    """What is due comes first, then alerts and the business's own fact, then the best matches."""

    def __init__(self, memory: MemoryStore, scope: TenantScope, config: MemoryConfig) -> None:
        self._memory, self._scope, self._config = memory, scope, config
        self._room = self._whole = config.token_budget * BYTES_PER_TOKEN - _FRAME_BYTES
        self._in_view: set[str] = set()
        self._lines: dict[str, datetime] = {}
        self._link_lines: dict[str, datetime] = {}
        self.shown: list[Entry] = []
        self.fired: list[str] = []
        self.left_out = 0
        self._asked_ids: list[str] = []
        self.recollection = Recollection()
        self.missing = Missing()

    @property
    def texts(self) -> dict[str, str]:
        """By the name of their input. In order of time, so that a correction comes last."""
        inputs = {"memory": self._lines, "memory links": self._link_lines}
        return {name: "\n".join(sorted(x, key=x.__getitem__)) for name, x in inputs.items() if x}

    @property
    def recalled(self) -> list[str]:
        return [*(entry.id for entry in self.shown), *self._asked_ids]

    async def history(self, session_id: str | None) -> list[Said]:
        if not session_id or "working" not in self._config.enabled_layers:
            return []
        found = await self._memory.entries(
            self._scope, layer="working", session_id=session_id, limit=_MOST_MESSAGES
        )
        found.reverse()
        in_order = sorted(found, key=lambda entry: entry.at)  # a turn may be written late
        said = [Said(role=each.properties["role"], content=each.text) for each in in_order]
        kept = latest(said, self._config.history_token_budget)
        in_view = in_order[len(said) - len(kept) :]
        self._in_view = {each.source for each in in_view}
        self._asked_ids = [each.id for each in in_view if each.properties["role"] == "user"]
        return kept

    async def gather(self, query: str, now: datetime) -> None:
        config, layers = self._config, self._config.enabled_layers
        if not config.auto_hydrate:
            return
        for trigger in await self._due(query, now) if "prospective" in layers else ():
            if self._show(trigger, "reminder, due now"):  # the others wait for the next turn
                self.fired.append(trigger.id)
        if config.domain and "semantic" in layers:
            survey = await Survey.of(self._memory, self._scope, config.domain)
            self.missing = survey.missing()
            for alert in survey.alerts(now):
                self._add(self._lines, f"[alert] {alert}", now)
            if survey.soul:
                self._show(survey.soul, "fact")
        wanted = config.recall_limit + 2 * len(self._in_view)
        found = await self._memory.activate(
            query, self._scope, wanted, layers, config.spreading_activation
        )
        news = [
            entry
            for entry in found.entries
            if not (entry.layer == "episodic" and entry.source in self._in_view)
        ]
        for entry in news[: config.recall_limit]:
            self._show(entry, _KINDS.get(entry.layer, "reminder, not yet due"))
        self._keep_what_was_shown(found, now)

    async def _due(self, query: str, now: datetime) -> list[Entry]:
        ripe = sa.func.coalesce(entries.c.due_at, entries.c.at)
        pending = entries_of(self._scope).filter_by(layer="prospective", state="current")
        due = pending.where(ripe <= now.timestamp()).order_by(ripe, entries.c.number)
        found = await self._memory.select(self._scope, due)
        words = set(terms_of(query)) if found else set()
        return [x for x in found if words.issuperset(terms_of(x.properties.get("when", "")))]

    def _show(self, entry: Entry, kind: str) -> bool:
        if any(entry.id == each.id for each in self.shown):
            return True
        if fits := self._add(self._lines, _line(entry, kind), entry.at):
            self.shown.append(entry)
        return fits

    def _add(self, lines: dict[str, datetime], text: str, at: datetime) -> bool:
        """On one line, so that an entry cannot pass for another, and in half the room at most."""
        whole = f"- {_TAG.sub('[', ' '.join(text.split()))}".encode()
        most = self._whole // 2
        line = whole.decode() if len(whole) < most else _cut(whole, most)
        if line in lines:
            return False
        if (size := len(line.encode()) + 1) > self._room:
            self.left_out += 1
            return False
        lines[line] = at
        self._room -= size
        return True

    def _keep_what_was_shown(self, found: Recollection, now: datetime) -> None:
        ids = {entry.id for entry in self.shown}
        shown = [entry for entry in found.entries if entry.id in ids]
        names = {name_of(entry) for entry in shown}
        links = [link for link in found.links if {link.source, link.target} <= names]
        for link in links:
            self._add(self._link_lines, f"{link.source} {link.relationship} {link.target}", now)
        paths = [path for path in found.paths if path[1] in names]
        self.recollection = Recollection(entries=shown, links=links, paths=paths)


def _line(entry: Entry, kind: str) -> str:
    when = f"for {entry.due_at:%Y-%m-%d %H:%M} UTC" if entry.due_at else f"{entry.at:%Y-%m-%d}"
    label = "" if entry.label == entry.text else entry.label
    details = json.dumps(entry.properties, ensure_ascii=False) if entry.properties else ""
    return f"[{kind}, {when}] {': '.join(filter(None, [label, entry.text]))} {details}"


def _cut(line: bytes, most: int) -> str:
    return line[: most - 4].decode(errors="ignore") + "…"
