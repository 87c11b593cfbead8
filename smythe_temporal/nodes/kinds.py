"""The union of the kinds of node. A new kind is one module, and one line here."""

from smythe_temporal.market.workflow import AuctionNode
from smythe_temporal.nodes.activity.node import ActivityNode
from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.nodes.approval import ApprovalNode
from smythe_temporal.nodes.handoff import HandoffNode
from smythe_temporal.nodes.map.node import MapNode
from smythe_temporal.nodes.question import QuestionNode
from smythe_temporal.nodes.subgraph import SubgraphNode
from smythe_temporal.nodes.wait import WaitNode
from smythe_temporal.spec.node import Node

KINDS: list[type[Node]] = [
    AgentNode,
    ApprovalNode,
    QuestionNode,
    WaitNode,
    ActivityNode,
    MapNode,
    SubgraphNode,
    HandoffNode,
    AuctionNode,
]
