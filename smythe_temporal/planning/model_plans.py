"""What a planning model is told, and what it may answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import dollars
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import ExecutionGraph, Task, Topology
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.parsing import read_graph, refuse
from smythe_temporal.spec.prose import quoted
from smythe_temporal.spec.schemas import parse_json
from smythe_temporal.spec.values import escape

MAX_PLANNED_NODES = 40

_NODE_KEYS = {
    *("id", "kind", "label", "depends_on", "failure_policy", "max_retries", "timeout_s"),
    *("agent", "required_capabilities", "reviews", "max_revisions", "output", "output_schema"),
    *("max_tokens", "docs", "cite", "coverage", "goal", "nodes", "over", "each", "reduce"),
}
_AGENT_KEYS = {"name", "persona", "capabilities", "tools", "skills", "mcp_servers"}

_SYSTEM = f"""\
You are the architect of a team of AI agents. Turn the task into a graph of at most \
{MAX_PLANNED_NODES} nodes, and use the fewest that will do it well: a simple task needs one.

- A node is one agent doing one thing. Its `label` is the whole instruction. It sees the goal, the \
constraints and the outputs of the nodes in `depends_on`, and nothing else.
- Nodes that do not depend on each other run side by side.
- The result is the output of the nodes that nothing depends on, so end in one that delivers it.
- `agent` is the name of a listed agent, or a new one with a `name`, a `persona` and any of the \
listed `tools` and `mcp_servers`. There are no others, and an agent with none cannot look things up.
- `reviews: ID` makes a node a red team that sends that node's work back until it holds.
- `output: image` makes a node draw one image, if the model can.
- An id has letters, digits and hyphens."""
_SUBGRAPHS = """
- For a part too large or too uncertain to plan now, use `kind: subgraph` with a `goal` and no \
label or agent. It is planned when its inputs are ready."""


@dataclass(frozen=True)
class Prompt:
    """One question for a planning model, with the JSON schema of its answer."""

    system: str
    user: str
    schema: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Situation:
    """The task, and all that a planning model is told about the means to do it."""

    task: Task
    model: str | None = None
    agents: Mapping[str, str] = field(default_factory=dict)
    """A line about each, by name. So too for tools."""
    tools: Mapping[str, str] = field(default_factory=dict)
    servers: Sequence[str] = ()
    budget_usd: Decimal | None = None
    usd_per_node: Decimal | None = None
    has_docs: bool = False
    may_nest: bool = False
    past_runs: Sequence[str] = ()
    comments: Sequence[str] = ()
    earlier_plan: str | None = None

    def describe(self) -> str:
        """Returns the situation as the text of a prompt."""
        return "\n\n".join([describe_task(self.task), *self._facts()])

    def _facts(self) -> Iterator[str]:
        for title, known in (("Agents", self.agents), ("Tools", self.tools)):
            lines = [f"- {name}: {about}" for name, about in known.items()]
            yield "\n".join([f"{title}:", *lines]) if lines else f"{title}: none"
        if self.servers:
            yield f"MCP servers: {', '.join(self.servers)}"
        if self.has_docs:
            yield (
                "The run has a folder of documents. A node with `docs: true` can search and read "
                "them, and one with `cite: true` must quote them."
            )
        if self.model:
            yield f"The nodes run on the model {self.model}."
        if self.budget_usd is not None:
            each = f" A node costs about {dollars(self.usd_per_node)}." if self.usd_per_node else ""
            yield f"The budget is {dollars(self.budget_usd)}, and the run stops there.{each}"
        if self.past_runs:
            yield quoted("similar past runs", "\n".join(self.past_runs)).strip()
        if self.earlier_plan:
            yield quoted("your earlier plan", self.earlier_plan).strip()
            yield "\n- ".join(["It was sent back. Plan again, and meet these:", *self.comments])


def describe_task(task: Task) -> str:
    """Returns a task's goal and constraints as the text of a prompt."""
    constraints = "\n- ".join(["\n\nConstraints:", *task.constraints]) if task.constraints else ""
    return f"Task: {task.goal}{constraints}"


def prompt_for(situation: Situation) -> Prompt:
    """Returns the request for a whole graph."""
    system = _SYSTEM + (_SUBGRAPHS if situation.may_nest else "")
    return Prompt(system, situation.describe(), _schema(situation))


def read_plan(reply: str, situation: Situation) -> ExecutionGraph:
    """Returns the graph in a reply, or raises `BadInput` with what the model should mend."""
    data = _as_written(json_object(reply))
    graph, mistakes = read_graph({key: data[key] for key in ("topology", "nodes") if key in data})
    refuse(mistakes)
    assert graph
    require_small(graph)
    if faults := [fault for node in walk(graph.nodes) for fault in _overreach(node, situation)]:
        raise BadInput("\n".join(faults[:20]))
    return graph


def json_object(reply: str) -> dict[str, Any]:
    """Returns the JSON object that a reply holds, or raises `BadInput`."""
    try:
        data = parse_json(reply)
    except ValueError as error:
        raise BadInput(f"The reply is not JSON: {error}.") from None
    if not isinstance(data, dict):
        raise BadInput("The reply must be one JSON object.")
    return data


def require_small(graph: ExecutionGraph) -> None:
    """Raises `BadInput` for a plan of more than `MAX_PLANNED_NODES` nodes."""
    if (size := len(list(walk(graph.nodes)))) > MAX_PLANNED_NODES:
        raise BadInput(f"The plan has {size} nodes, and may have {MAX_PLANNED_NODES}.")


def taken_literally(graph: ExecutionGraph) -> ExecutionGraph:
    """Returns the graph with `${` in its labels as plain text: code may have pasted in anything."""
    graph = graph.model_copy(deep=True)
    for node in walk(graph.nodes):
        node.label = _as_written(node.label)
    return graph


def _as_written(value: Any, key: str = "") -> Any:
    """A model's `${…}` is plain text, but for a map's item, and its null leaves a key out."""
    if key in ("output_schema", "over"):
        return value
    if isinstance(value, dict):
        return {k: _as_written(item, k) for k, item in value.items() if item not in (None, "")}
    if isinstance(value, list):
        return [_as_written(item) for item in value]
    return escape(value).replace("$${item}", "${item}") if isinstance(value, str) else value


def _overreach(node: Node, situation: Situation) -> Iterator[str]:
    for key in sorted(node.model_fields_set - _NODE_KEYS):
        yield f"Node {node.id!r} may not set `{key}`. Remove it."
    if node.aim and not situation.may_nest:
        yield f"Node {node.id!r} may not be planned later. Write its work out as nodes."
    for agent in (each for each in node.team if isinstance(each, AgentProfile)):
        for key in sorted(agent.model_fields_set - _AGENT_KEYS):
            yield f"Agent {agent.name!r} may not set `{key}`. Remove it."
        if any(server.model_fields_set != {"name"} for server in agent.mcp_servers):
            yield f"Agent {agent.name!r} may give only the names of listed MCP servers."


def _schema(situation: Situation) -> dict[str, Any]:
    text, flag = {"type": "string"}, {"type": "boolean"}
    names = {"type": "array", "items": text}
    agent = _object(
        {"name": text, "persona": text, "tools": names, "mcp_servers": names}, "name", "persona"
    )
    node = {
        "id": text,
        "label": text,
        "depends_on": names,
        "agent": {"anyOf": [text, agent]},
        "reviews": text,
        "output": {"enum": ["text", "image"]},
        **({"docs": flag, "cite": flag} if situation.has_docs else {}),
        **({"kind": {"enum": ["agent", "subgraph"]}, "goal": text} if situation.may_nest else {}),
    }
    plan = {
        "topology": {"type": "array", "items": {"enum": [each.value for each in Topology]}},
        "nodes": {"type": "array", "items": _object(node, "id", "depends_on")},
    }
    return {**_object(plan, "topology", "nodes"), "examples": [_example(situation.has_docs)]}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def _example(docs: bool) -> dict[str, Any]:
    """It shows a model the form, and it is the offline provider's plan for any goal."""
    reading = {"docs": True, "cite": True} if docs else {}
    nodes = [
        {"id": "options", "label": "Set out the ways to meet the goal.", "depends_on": []},
        {"id": "risks", "label": "List the risks and constraints.", "depends_on": []},
        {"id": "answer", "label": "Deliver the goal.", "depends_on": ["options", "risks"]},
    ]
    return {"topology": ["fork_join"], "nodes": [{**node, **reading} for node in nodes]}
