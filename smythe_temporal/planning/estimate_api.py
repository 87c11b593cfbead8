"""A plan with its costs."""

from collections.abc import Mapping
from typing import Any

from smythe_temporal.client.results import SwarmResult
from smythe_temporal.planning import estimate
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.worker.compiling import make_plan
from smythe_temporal.worker.toolbox import Toolbox


def costed(
    planning: SwarmResult, toolbox: Toolbox, settings: Settings, options: Mapping[str, Any]
) -> ExecutionGraph:
    from smythe_temporal.planning.outcomes import Outcomes, usd_per_node

    graph, state = planning.graph, planning.state
    graph.model = graph.model or options.get("model")
    if options.get("max_budget_usd") is not None:
        graph.max_budget_usd = "none" if state.budget_usd is None else state.budget_usd
    plan = make_plan(RunRequest(graph=graph), toolbox)
    model = toolbox.models.full_name(graph.model)
    plan.graph.model = model
    similar = Outcomes(settings.database()).recall(graph.goal, state.tenant)
    graph.planning_cost_usd = state.cost_usd
    graph.estimated_cost_usd = estimate.expected(plan, usd_per_node(similar, model))
    graph.worst_case_usd = estimate.worst_case(plan)
    return graph
