"""Shapes of work that a `ConstrainedArchitect` fills in."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from smythe_temporal.nodes.map.node import MapNode
from smythe_temporal.spec.graph import ExecutionGraph, Task, Topology
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.shape import leaves

Instructions = Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class SubGraphTemplate:
    """A shape of work that a `ConstrainedArchitect`'s model can pick and fill in."""

    name: str
    """The name by which the model picks it."""
    description: str
    """What it is for, which the model is told."""
    builder: Callable[..., Sequence[Node]]
    """Takes the task, then typed parameters for the model to fill in."""
    topology: Topology | None = None
    """The pattern that it adds to the graph's `topology`."""

    @cached_property
    def _parameters(self) -> type[BaseModel]:
        _, *own = inspect.signature(self.builder, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            each.name: (
                str if each.annotation is each.empty else each.annotation,
                ... if each.default is each.empty else each.default,
            )
            for each in own
            if each.kind is not each.VAR_KEYWORD
        }
        return create_model("Parameters", __config__=ConfigDict(extra="forbid"), **fields)

    def choice_schema(self) -> dict[str, Any]:
        """Returns the JSON schema of choosing this template, with its parameters."""
        name = {"type": "string", "enum": [self.name]}
        properties = {"template": name, "params": self._parameters.model_json_schema()}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def build(self, task: Task, params: Any) -> list[Node]:
        """Returns the nodes for these parameters, or raises `BadInput` if they do not fit."""
        return list(self.builder(task, **dict(parse(self._parameters, params))))


def compose(stages: Sequence[tuple[SubGraphTemplate, Any]], task: Task) -> ExecutionGraph:
    """Returns one graph of filled-in templates, each working on the results of the one before."""
    nodes: list[Node] = []
    before: list[str] = []
    for number, (template, params) in enumerate(stages, 1):
        prefix = f"{number}-" if len(stages) > 1 else ""
        built = [_within(node, prefix, before) for node in template.build(task, params)]
        nodes, before = [*nodes, *built], [node.id for node in leaves(built)]
    return ExecutionGraph(topology=[t.topology for t, _ in stages if t.topology], nodes=nodes)


def _within(node: Node, prefix: str, before: list[str]) -> Node:
    renamed: dict[str, Any] = {
        "id": prefix + node.id,
        "depends_on": [prefix + id for id in node.depends_on] or before,
    }
    if node.reads:
        renamed["over" if isinstance(node, MapNode) else "reviews"] = prefix + node.reads
    return node.model_copy(update=renamed)


def _fork_join(task: Task, branches: Instructions, join: str) -> list[Node]:
    forks = [Node(id=f"branch-{n}", label=label) for n, label in enumerate(branches, 1)]
    return [*forks, Node(id="join", label=join, depends_on=[node.id for node in forks])]


def _broadcast_reduce(task: Task, brief: str, parts: Instructions, reduce: str) -> list[Node]:
    made = [Node(id=f"part-{n}", label=x, depends_on=["brief"]) for n, x in enumerate(parts, 1)]
    reducer = Node(id="reduce", label=reduce, depends_on=[node.id for node in made])
    return [Node(id="brief", label=brief), *made, reducer]


def _adversarial(task: Task, draft: str, challenge: str) -> list[Node]:
    return [Node(id="draft", label=draft), Node(id="red-team", label=challenge, reviews="draft")]


SHIPPED_TEMPLATES = (
    SubGraphTemplate(
        "fork-join",
        "Different questions, answered side by side and then combined. Each parameter is an "
        "instruction to an agent.",
        _fork_join,
        Topology.FORK_JOIN,
    ),
    SubGraphTemplate(
        "broadcast-reduce",
        "One brief, many parts made from it side by side, then put together.",
        _broadcast_reduce,
        Topology.BROADCAST_REDUCE,
    ),
    SubGraphTemplate(
        "adversarial",
        "A draft, and a red team that sends it back until it holds.",
        _adversarial,
        Topology.ADVERSARIAL,
    ),
)

EXAMPLE_STAGES = [
    {
        "template": "fork-join",
        "params": {
            "branches": ["Make the case for.", "Make the case against."],
            "join": "Weigh them.",
        },
    },
    {
        "template": "adversarial",
        "params": {"draft": "Deliver the goal.", "challenge": "Find flaws."},
    },
]
"""It shows a model the form, and it is the offline provider's choice for any goal."""
