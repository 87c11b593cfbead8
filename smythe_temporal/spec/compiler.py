"""What a kind of node may ask of the worker that turns a request into a plan."""

from collections.abc import Sequence
from typing import Any, Protocol

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.request import Plan


class Compiler(Protocol):
    """One worker, as `Node.compiled` and `Node.verify` see it."""

    plan: Plan

    @property
    def is_sealed(self) -> bool:
        """Whether the run is known to take nothing from any worker but our own."""

    def named(self, name: str) -> "tuple[ExecutionGraph, Compiler]":
        """Returns a graph by name, checked, and the compiler that knows its agents and model."""

    def model(self, *names: str | None) -> str:
        """Adds the first model given, or else the run's, to the plan. Returns its full name."""

    def agent(self, agent: AgentProfile | str) -> AgentProfile:
        """Returns an agent that is written out or named, with its skills."""

    def best_agent(self, capabilities: Sequence[str]) -> AgentProfile:
        """Returns the agent that has all of these, and the fewest others."""

    def has_agent(self, name: str) -> bool:
        """Whether the graph or the worker has an agent of this name."""

    def has_activity(self, name: str) -> bool:
        """Whether the worker was given this activity."""

    def has_callable(self, name: str) -> bool:
        """Whether the worker was given a function that bids under this name."""

    def draws(self, model: str) -> bool:
        """Whether the model's provider can make images."""

    def require_activity(self, node: str, name: str, args: list[Any] | dict[str, Any]) -> None:
        """Raises `BadInput` unless the worker has the activity, and it takes these arguments."""
