"""The journal that a fork starts from: an old run's, less all that is to be done again."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from smythe_temporal.engine.revision import reach, written_as
from smythe_temporal.nodes.map.reducing import REDUCER, is_reducer
from smythe_temporal.nodes.subgraph import SubgraphNode
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.forks import ForkPreview, Repeat
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal, NodeRecord
from smythe_temporal.spec.node import PLAN_NODE, SYNTHESIS_NODE, Node, walk

_POLICY = {"failure_policy", "max_retries"}
"""These say how hard a result is tried for, and nothing of the result."""


@dataclass
class Outline:
    """A graph with its inputs, as far as they decide what each node comes to."""

    graph: ExecutionGraph
    inputs: Mapping[str, str | None]

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """By path, every node that is known before the run."""
        return dict(_by_path(self.graph.nodes, ""))

    @cached_property
    def definitions(self) -> dict[str, str]:
        """By path, a hash of each node with the agents and the inputs that it names."""
        return {path: self._definition(node) for path, node in self.nodes.items()}

    @property
    def briefing(self) -> str:
        """A hash of what every model is told."""
        return self._with_inputs(json.dumps([self.graph.goal, self.graph.constraints]), "")

    @property
    def borrowing(self) -> set[str]:
        """The ids of the top nodes that hold a graph by name, which only compiling writes out."""
        return {
            top.id
            for top in self.graph.nodes
            for node in walk([top])
            if isinstance(node, SubgraphNode) and not (node.nodes or node.goal)
        }

    def take(self, ids: set[str], compiled: "Outline") -> None:
        """Takes these top nodes, and all in them, as they were compiled."""
        paths = [path for path in compiled.nodes if path.partition("/")[0] in ids]
        self.definitions.update({path: compiled.definitions[path] for path in paths})
        self.nodes.update({path: compiled.nodes[path] for path in paths})

    def _definition(self, node: Node) -> str:
        text = _json(_written(node, apart=True))
        may_choose = node.aim or "capabilities" in text
        named = [each for each in self.graph.agents if may_choose or _json(each.name) in text]
        text += _json([each.model_dump(mode="json", exclude_defaults=True) for each in named])
        return self._with_inputs(text, " ".join(re.findall(r'"when": "(?:\\.|[^"\\])*', text)))

    def _with_inputs(self, text: str, conditions: str) -> str:
        names = {name.strip().partition(".")[0] for name in re.findall(r"\$\{([^{}]+)", text)}
        used = [k for k in sorted(self.inputs) if k.partition(".")[0] in names or k in conditions]
        return digest(text, [self.inputs[name] for name in used])


def _by_path(nodes: Iterable[Node], prefix: str) -> Iterator[tuple[str, Node]]:
    for node in nodes:
        yield prefix + node.id, node
        yield from _by_path(node.inner, f"{prefix}{node.id}/")
        if reducer := node.templates.get(REDUCER):
            yield f"{prefix}{node.id}/{REDUCER}", reducer


def _written(node: Node, apart: bool = False) -> dict[str, Any]:
    """`apart` leaves out the children that have paths of their own."""
    aside = {*_POLICY, *node.templates, *(["nodes"] if node.inner else [])}
    own = node.model_dump(mode="json", exclude_defaults=True, exclude=aside)
    own |= {k: _written(each) for k, each in node.templates.items() if not (apart and k == REDUCER)}
    return own if apart else own | {"nodes": [_written(each) for each in node.inner]}


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def forked(
    old: Journal, start: str, before: Outline, after: Outline, is_open: bool
) -> tuple[Journal, ForkPreview]:
    """Returns the fork's journal, and what it keeps and repeats. It takes `old` apart.

    `old` has been through a preview, so that each node's dependencies are known.
    """
    starts = dict.fromkeys(_named(start, old, after), "the fork starts here")
    reasons = _reasons(old, before, after) | starts
    for path in reasons:
        for each in [path, *ancestors(path)]:
            old.node(each)
    dropped, reopened = reach(old, [*reasons, *_built_on(old, reasons, before)])
    journal = Journal(version=ENGINE_REVISION, epoch=old.epoch + 1, coverage=old.coverage)
    journal.nodes = {
        path: _taken_over(record, path in reopened)
        for path, record in old.nodes.items()
        if path not in dropped and path != PLAN_NODE
    }
    # A person's edit is part of a kept text, so its record stays even where the gate asks again.
    journal.decisions = [
        each
        for each in old.decisions
        if _is_settled(each.gate, journal) or any(_is_settled(x.node, journal) for x in each.edits)
    ]
    for path in (path for path, record in old.nodes.items() if record.was_edited_at):
        is_gone = _is_removed(path, before, after) or (
            path not in after.nodes and not dropped.isdisjoint(ancestors(path))
        )
        if not is_gone and any(record.edits for record in journal.nodes.values()):
            journal.node(path).was_edited_at = True  # a kept edit is no way past its gate
    asked = {each.gate.partition("#")[0] for each in journal.decisions}
    journal.rounds = {name: round for name, round in old.rounds.items() if name in asked}
    for event in old.mailbox.kept.values():
        journal.mailbox.add(event)
    acted = [p for p, r in old.nodes.items() if p in dropped and (r.acted or r.acted_before)]
    for path in _needing_a_decision(journal, acted, list(reasons), before, after, is_open):
        journal.node(path).acted_before = True
    decided = dict.fromkeys(_node_of(each.gate) for each in old.decisions if ":" not in each.gate)
    return journal, ForkPreview(
        kept=sum(record.finished for record in journal.nodes.values()),
        repeats=[
            Repeat(node=path, reason=reasons.get(path, "it comes after work that is done again"))
            for path, record in old.nodes.items()
            if path in dropped
            and dropped.isdisjoint(ancestors(path))
            and (path in reasons or record.status != "pending")
            and not _is_removed(path, before, after)
        ],
        repeated_usd=sum((old.nodes[path].cost_usd for path in dropped), Decimal(0)),
        gates=[
            path for path in decided if path in dropped and not _is_removed(path, before, after)
        ],
        side_effects=[path for path in acted if old.nodes[path].acted],
    )


def _named(name: str, old: Journal, after: Outline) -> list[str]:
    """The node of this path, or those that read the file by which a map's item is named."""
    paths = [path for path in [*old.nodes, *after.nodes] if not path.startswith("_")]
    if name in paths:
        return [name]
    for path in filter(old.nodes.__contains__, ancestors(name)):
        node = written_as(old, path)
        if node and (part := node.part(name.removeprefix(f"{path}/"), path, old.nodes)):
            return part.nodes
    hint = did_you_mean(name, paths) or " `smythe-temporal status` lists its nodes."
    raise BadInput(f"The run has no node {name!r} to fork from.{hint}")


def _reasons(old: Journal, before: Outline, after: Outline) -> dict[str, str]:
    """The nodes that cannot be kept, wherever the fork starts, and why."""
    reasons = {}
    is_briefed_anew = before.briefing != after.briefing
    for path, record in old.nodes.items():
        node = before.nodes.get(path)
        if is_briefed_anew and record.model and not path.startswith("_"):
            reasons[path] = "the goal or the constraints have changed"
        elif record.acted and not record.finished:
            reasons[path] = "it had acted, and not finished"
        elif record.status == "skipped" and node and any(x.is_a_gate for x in walk([node])):
            reasons[path] = "its gate was never decided"
    for path in [*before.nodes, *after.nodes]:
        if before.definitions.get(path) != after.definitions.get(path):
            reasons[path] = "it has changed" if path in before.nodes else "it is new"
    return reasons


def _built_on(old: Journal, targets: Iterable[str], before: Outline) -> list[str]:
    """What took these nodes' results in without depending on them: reducers, and agents above."""
    holders = {each for path in targets for each in ancestors(path)}

    def is_an_agent(path: str) -> bool:
        node, record = before.nodes.get(path), old.nodes[path]
        return bool(record.model or record.route) and not (node and (node.children or node.aim))

    return [
        path
        for path in old.nodes
        if path == SYNTHESIS_NODE
        or (path in holders and is_an_agent(path))
        or (is_reducer(path) and path.rpartition("/")[0] in holders)
    ]


def _taken_over(record: NodeRecord, is_reopened: bool) -> NodeRecord:
    """The old run has paid for it. No approval of a call that is yet to be made comes along."""
    free = record.model_copy(update={"cost_usd": Decimal(0), "seconds": 0})
    if is_reopened or not record.finished:
        free.status, free.error, free.gates, free.approval = "pending", None, {}, None
    return free


def _needing_a_decision(
    journal: Journal,
    acted: list[str],
    changed: list[str],
    before: Outline,
    after: Outline,
    is_open: bool,
) -> list[str]:
    """The nodes in which a side effect might be one that the old run has made, or will."""
    if is_open:
        asking = set(after.nodes)
    else:
        asking = {x for path in acted for x in _written_around(path, after)[:1]}
        asking |= _after_decisions(journal, after)
        if any(_is_removed(path, before, after) for path in acted):
            asking |= set(changed)  # one of these may do the same under another name
    finished = {path for path, record in journal.nodes.items() if record.finished}
    asking -= finished
    return [path for path in after.nodes if path in asking and asking.isdisjoint(ancestors(path))]


def _after_decisions(journal: Journal, after: Outline) -> set[str]:
    """One approval must not let the same side effect through in fork after fork."""
    edges = {path: NodeRecord(depends_on=node.depends_on) for path, node in after.nodes.items()}
    gates = (x.gate for x in journal.decisions if ":" not in x.gate)
    gates = (_node_of(gate) for gate in gates if _is_settled(gate, journal))
    around = list({x for path in gates for x in _written_around(path, after)})
    return reach(Journal(version=ENGINE_REVISION, nodes=edges), around)[0]


def _written_around(path: str, outline: Outline) -> list[str]:
    """Those of a node and its holders that the graph names, innermost first."""
    return [each for each in [path, *ancestors(path)] if each in outline.nodes]


def _is_removed(path: str, before: Outline, after: Outline) -> bool:
    return any(each not in after.nodes for each in _written_around(path, before))


def _node_of(gate: str) -> str:
    return re.split("[:#]", gate)[0]


def _is_settled(gate: str, journal: Journal) -> bool:
    record = journal.nodes.get(_node_of(gate))
    return bool(record and record.finished)
