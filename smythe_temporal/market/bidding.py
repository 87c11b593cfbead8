"""The call for bids on a node's task. A model-backed agent bids the most that a call can cost."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from smythe_temporal.market.spec import AgentMetadata, HoldAuction, MarketPolicy
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.node import name_of
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import ModelStep, Part
from smythe_temporal.spec.values import Value, fill

if TYPE_CHECKING:
    from smythe_temporal.market.workflow import AuctionNode


def profile_of(plan: Plan, agent: AgentProfile | str) -> AgentProfile | None:
    """None for a callable, which only the worker holds."""
    return plan.agents.get(agent) if isinstance(agent, str) else agent


def metadata_of(agent: AgentProfile, cost: float = 1) -> AgentMetadata:
    return AgentMetadata(
        id=agent.name,
        model=agent.model or "",
        tools=[*agent.tools, *(server.name for server in agent.mcp_servers)],
        tags=agent.capabilities,
        cost_multiplier=cost,
    )


def call_for_bids(
    plan: Plan, node: "AuctionNode", values: Mapping[str, Value], task: list[Part]
) -> HoldAuction:
    def quote(agent: AgentProfile) -> float:
        call = ModelStep(
            price=plan.prices.get(node.model or agent.model or ""),
            system=fill(agent.persona, values),
            prompt=task,
            max_tokens=node.max_tokens,
            output_schema=node.output_schema,
        )
        return float(call.worst_case() or 0)

    profiles = [(agent, profile_of(plan, agent)) for agent in node.agents]
    return HoldAuction(
        tenant=plan.tenant,
        policy=node.market or MarketPolicy(),
        category=fill(node.category or "", values),
        instruction=fill(node.instruction, values),
        task=task,
        kwargs=node.kwargs,
        models=[metadata_of(profile, quote(profile)) for _, profile in profiles if profile],
        callables=[name_of(agent) for agent, profile in profiles if not profile],
    )
