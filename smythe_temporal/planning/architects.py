"""Architects. Each builds requests and parses replies; the engine makes the calls."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from smythe_temporal.client.blocking import block_on
from smythe_temporal.planning import model_plans
from smythe_temporal.planning.model_plans import Prompt, Situation
from smythe_temporal.planning.templates import (
    EXAMPLE_STAGES,
    SHIPPED_TEMPLATES,
    SubGraphTemplate,
    compose,
)
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph, Task, Topology
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.provider import Provider

if TYPE_CHECKING:
    from smythe_temporal.planning.registry import Registry


class DeterministicArchitect(ABC):
    """The base of architects that plan in plain Python, at no cost.

    A subclass's docstring tells a `WhiteRabbit`'s classifier what it is for.
    """

    asks_a_model: Literal[False] = False

    @abstractmethod
    def plan(self, task: Task) -> "ExecutionGraph | tuple[ExecutionGraph, Registry]":
        """Returns a task's graph, alone or with a registry of its agents.

        Labels are taken as they stand, so they may hold the task's text.
        """


class SimpleArchitect(DeterministicArchitect):
    """One node does it all."""

    def plan(self, task: Task) -> ExecutionGraph:
        """Returns a graph of one node."""
        node = Node(id="task", label="Achieve the goal, and reply with the result.")
        return ExecutionGraph(topology=[Topology.SERIAL], nodes=[node])


class ModelArchitect(ABC):
    """The base of architects that ask a model: the run's own, unless they are given one."""

    asks_a_model: Literal[True] = True

    def __init__(
        self, provider: Provider | None = None, model: str | None = None, max_retries: int = 2
    ) -> None:
        self.provider, self.model, self.max_retries = provider, model, max_retries

    def plan(self, task: Task) -> ExecutionGraph:
        """Returns a task's graph. It is a run of its own, under the default budget."""
        return block_on(self.aplan(task))

    async def aplan(self, task: Task) -> ExecutionGraph:
        """Returns a task's graph, without blocking."""
        from smythe_temporal.client.swarm import Swarm  # which imports this module

        return await Swarm(architect=self, provider=self.provider, model=self.model).aplan(task)

    @abstractmethod
    def prompt(self, situation: Situation) -> Prompt:
        """Returns what the model is asked."""

    @abstractmethod
    def read(self, reply: str, situation: Situation) -> ExecutionGraph:
        """Returns the graph that a reply describes. A `BadInput` goes back to the model."""


class LLMArchitect(ModelArchitect):
    """An architect that has a model write the graph."""

    def prompt(self, situation: Situation) -> Prompt:
        """Returns the request for a graph."""
        return model_plans.prompt_for(situation)

    def read(self, reply: str, situation: Situation) -> ExecutionGraph:
        """Returns the graph in a reply, or raises `BadInput` if a model may not ask for it."""
        return model_plans.read_plan(reply, situation)


class ConstrainedArchitect(ModelArchitect):
    """An architect that has a model pick templates and fill them in. They run in order."""

    def __init__(
        self,
        provider: Provider | None = None,
        templates: Iterable[SubGraphTemplate] = SHIPPED_TEMPLATES,
        model: str | None = None,
        max_retries: int = 2,
    ) -> None:
        super().__init__(provider, model, max_retries)
        self.templates = {template.name: template for template in templates}

    def prompt(self, situation: Situation) -> Prompt:
        """Returns the request for a choice of templates."""
        choices = [template.choice_schema() for template in self.templates.values()]
        stages = {"type": "array", "minItems": 1, "items": {"anyOf": choices}}
        if all(each in self.templates.values() for each in SHIPPED_TEMPLATES):
            stages["examples"] = [EXAMPLE_STAGES]
        menu = "\n".join(f"- {each.name}: {each.description}" for each in self.templates.values())
        return Prompt(
            system="You plan work for a team of AI agents by choosing templates and filling in "
            "their parameters. The stages run in order, each on the results of the one before. "
            f"Use as few as will do the job well.\n\nTemplates:\n{menu}",
            user=situation.describe(),
            schema={"type": "object", "properties": {"stages": stages}, "required": ["stages"]},
        )

    def read(self, reply: str, situation: Situation) -> ExecutionGraph:
        """Returns the graph that the chosen templates build."""
        stages = model_plans.json_object(reply).get("stages")
        if not isinstance(stages, list) or not stages:
            raise BadInput("`stages` must be a list with at least one choice of template.")
        graph = compose([self._stage(each) for each in stages], situation.task)
        model_plans.require_small(graph)
        return model_plans.taken_literally(graph)

    def _stage(self, choice: Any) -> tuple[SubGraphTemplate, Any]:
        name = str(choice.get("template") if isinstance(choice, dict) else choice)
        if name not in self.templates or not isinstance(choice, dict):
            hint = did_you_mean(name, self.templates)
            raise BadInput(f"A stage needs `template`, one of: {', '.join(self.templates)}.{hint}")
        return self.templates[name], choice.get("params") or {}


Architect = DeterministicArchitect | ModelArchitect
