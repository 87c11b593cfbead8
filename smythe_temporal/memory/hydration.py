"""Chooses what a turn is shown: entries within a budget of tokens, a domain's alerts, and tools."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import sqlalchemy as sa

from smythe_temporal.memory.extraction import TAGS
from smythe_temporal.memory.search import terms_of
from smythe_temporal.memory.spec import (
    BYTES_PER_TOKEN,
    SOUL,
    ChatMessage,
    DomainTemplate,
    Entry,
    MemoryConfig,
    Missing,
    Recollection,
    Routing,
    TenantScope,
    folded,
    latest,
    name_of,
)
from smythe_temporal.memory.tables import entries, entries_of
from smythe_temporal.spec.provider import ToolSpec

if TYPE_CHECKING:
    from smythe_temporal.memory.api import Memory

_MOST_MESSAGES = 200
_FRAME_BYTES = 80
"""The tags around the two inputs."""
_KINDS = {"episodic": "earlier", "semantic": "fact", "procedural": "skill"}
_TAG = re.compile(f"<(?=/?(?:{'|'.join(TAGS)}))")

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Hydrator:
    """The selection of entries for one turn, which stays within the token budget.

    What is due comes first, then alerts and the business's own fact, then the best matches.
    """

    def __init__(self, memory: "Memory", scope: TenantScope, config: MemoryConfig) -> None:
        self._memory, self._scope, self._config = memory, scope, config
        self._bytes_left = self._budget_bytes = config.token_budget * BYTES_PER_TOKEN - _FRAME_BYTES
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
        """The recalled lines by the name of their input, oldest first, so a correction is last."""
        inputs = {"memory": self._lines, "memory links": self._link_lines}
        return {name: "\n".join(sorted(x, key=x.__getitem__)) for name, x in inputs.items() if x}

    @property
    def recalled(self) -> list[str]:
        """The ids of the entries that the turn may repeat."""
        return [*(entry.id for entry in self.shown), *self._asked_ids]

    async def history(self, session_id: str | None) -> list[ChatMessage]:
        """Returns as many of a session's latest messages as fit their budget."""
        if not session_id or "working" not in self._config.enabled_layers:
            return []
        found = await self._memory.entries(
            self._scope, layer="working", session_id=session_id, limit=_MOST_MESSAGES
        )
        found.reverse()
        in_order = sorted(found, key=lambda entry: entry.at)  # a turn may be written late
        said = [ChatMessage(role=each.properties["role"], content=each.text) for each in in_order]
        kept = latest(said, self._config.history_token_budget)
        in_view = in_order[len(said) - len(kept) :]
        self._in_view = {each.source for each in in_view}
        self._asked_ids = [each.id for each in in_view if each.properties["role"] == "user"]
        return kept

    async def gather(self, query: str, now: datetime) -> None:
        """Fills the budget with what is due and what answers the query."""
        config, layers = self._config, self._config.enabled_layers
        if not config.auto_hydrate:
            return
        for trigger in await self._due(query, now) if "prospective" in layers else ():
            if self._show(trigger, "reminder, due now"):  # the others wait for the next turn
                self.fired.append(trigger.id)
        if config.domain and "semantic" in layers:
            facts = await DomainFacts.of(self._memory, self._scope, config.domain)
            self.missing = facts.missing()
            for alert in facts.alerts(now):
                self._add(self._lines, f"[alert] {alert}", now)
            if facts.soul:
                self._show(facts.soul, "fact")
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
        """On one line, so that an entry cannot pass for another, and in half the budget at most."""
        whole = f"- {_TAG.sub('[', ' '.join(text.split()))}".encode()
        most = self._budget_bytes // 2
        line = whole.decode() if len(whole) < most else _cut(whole, most)
        if line in lines:
            return False
        if (size := len(line.encode()) + 1) > self._bytes_left:
            self.left_out += 1
            return False
        lines[line] = at
        self._bytes_left -= size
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


class DomainFacts:
    """A scope's current facts, compared with what its domain asks for."""

    def __init__(self, domain: DomainTemplate, facts: Sequence[Entry]) -> None:
        self._domain = domain
        self._facts = [fact for fact in facts if fact.text or fact.properties]
        self.soul = next((x for x in self._facts if folded(x.label) == folded(SOUL)), None)

    @classmethod
    async def of(
        cls, memory: "Memory", scope: TenantScope, domain: DomainTemplate
    ) -> "DomainFacts":
        """Reads a scope's facts."""
        query = entries_of(scope).where(entries.c.layer == "semantic", entries.c.state == "current")
        return cls(domain, await memory.select(scope, query))

    def missing(self) -> Missing:
        """Returns what the domain asks for and no fact gives."""
        labels = {folded(fact.label) for fact in self._facts}
        labels |= {folded(fact.label.partition(":")[0]) for fact in self._facts}
        known = labels | {folded(name) for fact in self._facts for name in fact.properties}
        soul = self.soul.properties if self.soul else {}
        return Missing(
            labels=[x for x in self._domain.required_labels if folded(x) not in labels],
            checklist=[x for x in self._domain.onboarding_checklist if folded(x) not in known],
            soul_fields=[name for name in self._domain.soul_schema if name not in soul],
        )

    def alerts(self, now: datetime) -> list[str]:
        """Returns a sentence for each watched figure that is out of range or out of date."""
        monitoring, found = self._domain.monitoring, []
        for name, threshold in monitoring.thresholds.items():
            for fact, value in self._figures(name):
                what = f"{name} of {fact.label} is {value:,.12g}"
                if breach := threshold.breach(value):
                    found.append(f"{what}, which is {breach}.")
                interval = monitoring.check_interval_s
                if interval and (now - fact.at).total_seconds() > interval:
                    found.append(f"{what} as of {fact.at:%Y-%m-%d}, and is due for a check.")
        return found

    def _figures(self, name: str) -> Iterator[tuple[Entry, float]]:
        for fact in self._facts:
            for key, value in fact.properties.items():
                if folded(key) == folded(name):
                    try:  # models quote their numbers
                        yield fact, float(_THOUSANDS.sub("", str(value)).strip("$% "))
                    except ValueError:
                        continue


def route(
    query: str, tools: Sequence[ToolSpec], optional: Collection[str], recalled: Sequence[Entry]
) -> Routing:
    """Leaves out the tools that a request has no use for, as far as recalled skills can tell.

    With no skill to go by, every tool is offered.
    """
    skills = [
        entry
        for entry in recalled
        if entry.layer == "procedural" and set(entry.properties.get("tools", ())) & set(optional)
    ]
    named = {name for skill in skills for name in skill.properties["tools"]}
    words = set(terms_of(query))
    left_out = [
        tool.name
        for tool in tools
        if skills and tool.name in optional and tool.name not in named
        if words.isdisjoint(terms_of(f"{tool.name} {tool.description}"))
    ]
    return Routing(
        offered=[tool.name for tool in tools if tool.name not in left_out],
        left_out=left_out,
        skills=[skill.label for skill in skills],
    )
