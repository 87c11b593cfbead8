"""The parts of planning that also work by themselves. A model call of theirs is a run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from smythe_temporal.client.blocking import block_on
from smythe_temporal.client.estimating import sizes_in
from smythe_temporal.client.results import SwarmResult
from smythe_temporal.nodes.agent.prompts import MERGE
from smythe_temporal.planning import estimate, model_plans
from smythe_temporal.planning.architects import (
    Architect,
    ConstrainedArchitect,
    DeterministicArchitect,
    LLMArchitect,
)
from smythe_temporal.planning.forecast import Forecast
from smythe_temporal.planning.model_plans import Prompt
from smythe_temporal.planning.spec import AUTONOMOUS, CONSTRAINED, usd_per_node
from smythe_temporal.planning.synthesis import structured
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import ExecutionGraph, SynthesisStrategy, Task
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.provider import Provider
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.worker.compiling import make_plan
from smythe_temporal.worker.toolbox import Toolbox


class WhiteRabbit:
    """A router that has a classifier pick the architect for each task.

    With no classifier, or no clear answer, the architect is `autonomous`.
    """

    def __init__(
        self,
        *,
        deterministic: Mapping[str, DeterministicArchitect] | None = None,
        constrained: ConstrainedArchitect | None = None,
        autonomous: Architect | None = None,
        classifier_provider: Provider | None = None,
        classifier_model: str | None = None,
    ) -> None:
        if autonomous is None:
            raise BadInput("WhiteRabbit needs an architect to fall back on. Pass autonomous=…")
        self.provider, self.model = classifier_provider, classifier_model
        self.architects: dict[str, Architect] = {
            **{f"deterministic:{name}": each for name, each in (deterministic or {}).items()},
            **({CONSTRAINED: constrained} if constrained else {}),
            AUTONOMOUS: autonomous,
        }

    @property
    def classifies(self) -> bool:
        """Whether there is a classifier, and more than one architect for it to pick from."""
        return bool(self.provider or self.model) and len(self.architects) > 1

    def prompt(self, task: Task) -> Prompt:
        """Returns the question that the classifier is asked."""
        menu = "\n".join(f"- {name}: {_purpose(each)}" for name, each in self.architects.items())
        route = {"type": "string", "enum": list(self.architects), "examples": [AUTONOMOUS]}
        return Prompt(
            system="Choose who should plan this task. Prefer the earliest that truly fits it.\n\n"
            + menu,
            user=model_plans.describe_task(task),
            schema={"type": "object", "properties": {"route": route}, "required": ["route"]},
        )

    def read(self, reply: str) -> str:
        """Returns the name of the architect that the classifier's reply picks."""
        try:
            said = str(json.loads(reply)["route"])
        except (ValueError, LookupError, TypeError):
            said = reply
        said = said.strip("`'\". \n").casefold()
        names = (
            n for n in self.architects if said in (n.casefold(), n.partition(":")[2].casefold())
        )
        return next(names, AUTONOMOUS) if said else AUTONOMOUS

    def route(self, task: Task) -> Architect:
        """Returns the architect for a task."""
        return block_on(self.aroute(task))

    async def aroute(self, task: Task) -> Architect:
        """Returns the architect for a task, without blocking."""
        from smythe_temporal.client.swarm import Swarm  # which imports this module

        if not self.classifies:
            return self.architects[AUTONOMOUS]
        return self.architects[await Swarm(router=self).route_async(task)]


@dataclass(frozen=True)
class Synthesizer:
    """The way in which several outputs become one, for the graphs that name no `synthesis`."""

    strategy: SynthesisStrategy = SynthesisStrategy.CONCATENATE
    """Whether they are joined, merged as JSON, or merged by a model."""
    provider: Provider | None = None
    """The provider for `llm_merge`."""
    model: str | None = None
    """The model for `llm_merge`."""

    def synthesize(self, outputs: Mapping[str, str] | Sequence[str]) -> str:
        """Merges texts, or texts by their source, such as a result's `outputs`."""
        return block_on(self.asynthesize(outputs))

    async def asynthesize(self, outputs: Mapping[str, str] | Sequence[str]) -> str:
        """Merges texts as `synthesize` does, without blocking."""
        from smythe_temporal.client.swarm import Swarm  # which imports this module

        if not isinstance(outputs, Mapping):
            outputs = {str(number): text for number, text in enumerate(outputs, 1)}
        if self.strategy == SynthesisStrategy.STRUCTURED:
            return structured(outputs)
        if self.strategy == SynthesisStrategy.CONCATENATE or len(outputs) < 2:
            return "\n\n".join(outputs.values())
        merge = Node(id="merge", kind="map", over=list(outputs.values()), reduce=Node(label=MERGE))
        swarm = Swarm(provider=self.provider, model=self.model)
        return (await swarm.execute_async(ExecutionGraph(nodes=[merge]))).output


def with_estimates(
    planning: SwarmResult, toolbox: Toolbox, settings: Settings, options: Mapping[str, Any]
) -> ExecutionGraph:
    """Returns a planning run's graph, with what it cost to plan and may cost to run."""
    from smythe_temporal.planning.outcomes import PlannerMemory  # SQLAlchemy is slow to load

    graph, state = planning.graph, planning.state
    graph.model = graph.model or options.get("model")
    if options.get("max_budget_usd") is not None:
        graph.max_budget_usd = "none" if state.budget_usd is None else state.budget_usd
    plan = make_plan(RunRequest(graph=graph), toolbox)
    model = toolbox.models.full_name(graph.model)
    plan.graph.model = model
    similar = PlannerMemory(settings.database()).recall(graph.goal, state.tenant)
    graph.planning_cost_usd = state.cost_usd
    forecast = Forecast(plan, usd_per_node=usd_per_node(similar, model))
    if (docs := options.get("docs")) and any(x.needs_documents for x in walk(plan.graph.nodes)):
        forecast.sizes = sizes_in(docs if isinstance(docs, Mapping) else str(docs), toolbox)
    by_node = forecast.likely()
    graph.estimated_cost_usd = None if by_node is None else sum(by_node.values(), Decimal(0))
    graph.worst_case_usd = estimate.worst_case(plan, forecast.worst)
    return graph


def _purpose(architect: Architect) -> str:
    if isinstance(architect, ConstrainedArchitect):
        return f"for work that fits the templates {', '.join(architect.templates)}"
    if isinstance(architect, LLMArchitect):
        return "for anything else"
    return " ".join((type(architect).__doc__ or "a fixed plan for just this kind of task").split())
