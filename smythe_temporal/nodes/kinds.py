"""A node kind is one async function over a `Context`."""

from smythe_temporal.documents import workflow as documents
from smythe_temporal.engine.context import Kind
from smythe_temporal.market import workflow as auction
from smythe_temporal.nodes import approval, handoff, subgraph, synthesis
from smythe_temporal.nodes.activity import node as activity
from smythe_temporal.nodes.agent import node as agent
from smythe_temporal.nodes.map import node as map
from smythe_temporal.planning import workflow as plan
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, SYNTHESIS_NODE

KINDS: dict[str, Kind] = {
    "agent": agent.run,
    "approval": approval.run,
    "activity": activity.run,
    "map": map.run,
    "subgraph": subgraph.run,
    "handoff": handoff.run,
    "auction": auction.run,
}

ENGINE_NODES: dict[str, Kind] = {
    DOCS_NODE: documents.run,
    PLAN_NODE: plan.run,
    SYNTHESIS_NODE: synthesis.run,
}
"""What a run does before and after its graph. No user's id starts with an underscore."""

NEED_A_SLOT = {"agent", "activity", "handoff", "auction"}
"""These can do nothing before their first step, so they are not started until a slot is free."""
