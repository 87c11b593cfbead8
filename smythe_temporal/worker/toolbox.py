"""The objects that a worker was given. Graphs hold only their names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smythe_temporal.market.bidders import MarketServices
from smythe_temporal.planning.registry import Registry
from smythe_temporal.spec.base import Budget, digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import Concurrency
from smythe_temporal.spec.request import QUICK_HEARTBEAT_S
from smythe_temporal.spec.tools import MCPServerSpec
from smythe_temporal.tools.mcp_runtime import MCPToolRuntime
from smythe_temporal.tools.python import PythonTool
from smythe_temporal.worker.models import Models

if TYPE_CHECKING:
    from smythe_temporal.memory.api import Memory
    from smythe_temporal.planning.api import Synthesizer, WhiteRabbit
    from smythe_temporal.planning.outcomes import PlannerMemory
    from smythe_temporal.storage.database import Database


@dataclass(frozen=True, kw_only=True)
class Toolbox:
    """A worker's models, agents, tools, activities and limits."""

    models: Models
    registry: Registry
    market: MarketServices
    activities: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    tools: Mapping[str, PythonTool] = field(default_factory=dict)
    readers: Mapping[str, Callable[[bytes], Any]] = field(default_factory=dict)
    """The worker's own readers of documents, by suffix."""
    graphs: Mapping[str, Path] = field(default_factory=dict)
    """The files of the worker's own graphs, by name."""
    mcp: MCPToolRuntime = field(default_factory=MCPToolRuntime)
    router: "WhiteRabbit"
    synthesis: "Synthesizer"
    open_memory: Callable[["Database"], "Memory"]
    open_planner_memory: Callable[["Database"], "PlannerMemory"]
    memory: "Memory | None" = None
    """Left out, it is the one in SMYTHE_DATABASE, with no embeddings."""
    max_budget_usd: Budget | None = None
    """A default for an attached run, and a cap on the shared queue."""
    max_concurrency: Concurrency = "default"
    shared: bool = False
    """Whether requests come from anyone who can reach the task queue."""
    max_calls: int | None = None
    """Model calls in flight per provider, across runs."""
    heartbeat_s: int = QUICK_HEARTBEAT_S
    docs_root: Path | None = None
    trusted: frozenset[str] = frozenset()
    """Digests of the servers and the folder that an attached run or an own graph names."""

    def __post_init__(self) -> None:
        """A step on any worker may name the provider that came with an architect."""
        askers = {"router": self.router, "synthesis": self.synthesis, **self.router.architects}
        for role, asker in askers.items():
            if provider := getattr(asker, "provider", None):
                self.models.adopt(role, provider, getattr(asker, "model", None))

    @property
    def budget_cap_usd(self) -> Decimal | None:
        """The limit on every run's budget, which only a shared worker has."""
        return self.max_budget_usd if self.shared and self.max_budget_usd != "none" else None

    def server(self, spec: MCPServerSpec) -> MCPServerSpec:
        """The server to connect to. Every path to a program or a URL leads through here."""
        if spec.of_agent:
            agent = self.registry.get(spec.of_agent)
            own = [each for each in agent.mcp_servers if each.name == spec.name] if agent else []
            if not own:
                raise BadInput(
                    f"This worker has no agent {spec.of_agent!r} with MCP server {spec.name!r}. "
                    "Use the Swarm that has it: --app MODULE:SWARM."
                )
            return self.mcp.resolve(own[0])
        if not spec.is_reference and digest(spec) not in self.trusted:
            raise BadInput(
                f"This run may not start or call the MCP server {spec.name!r}: only a graph that "
                "is run attached, from this home, or is in the worker's Swarm(graphs=[…]), may "
                "give a `command` or `url`. Give the server to the worker's Swarm as "
                "tool_runtime=MCPToolRuntime([…]), and name it."
            )
        return self.mcp.resolve(spec)

    def folder(self, docs: str) -> Path:
        """Returns a folder of documents, or raises `BadInput` if this run may not read it."""
        if digest(docs) in self.trusted:
            return Path(docs)
        root = self.docs_root and self.docs_root.resolve()
        if not root or not (folder := (root / docs).resolve()).is_relative_to(root):
            raise BadInput(
                f"This worker may not read the folder {docs!r}. "
                "Start it with a --docs-root that holds the folder."
            )
        return folder
