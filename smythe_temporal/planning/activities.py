"""One step of the worker's architect: a question for a model, or a checked plan."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.nodes.spec import ActingNode
from smythe_temporal.planning.estimate import typical_cost
from smythe_temporal.planning.model_plans import Prompt, Situation, taken_literally
from smythe_temporal.planning.spec import (
    AUTONOMOUS,
    Brief,
    ModelQuestion,
    PlanningResult,
    PlanningStep,
    usd_per_node,
)
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import ExecutionGraph, Task
from smythe_temporal.spec.graph_file import dump_graph
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.parsing import refuse
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.validation import graph_mistakes
from smythe_temporal.spec.values import escape
from smythe_temporal.tools.calling import run_callable
from smythe_temporal.worker.call import Call, failed, succeeded
from smythe_temporal.worker.compiling import WorkerCompiler, apply_limits, price_of, verify
from smythe_temporal.worker.toolbox import Toolbox

if TYPE_CHECKING:
    from smythe_temporal.planning.api import WhiteRabbit
    from smythe_temporal.planning.architects import ModelArchitect


async def think(call: Call, step: PlanningStep) -> Outcome:
    """Takes the architect one step on: to its next question for a model, or to its plan."""
    brief, router = step.brief, call.toolbox.router
    constraints = [await call.values.join(each) for each in brief.constraints]
    task = Task(goal=await call.values.join(brief.goal), constraints=constraints)
    reply = None if step.reply is None else await call.values.text(step.reply)
    name = step.architect
    if name is None:
        if router.classifies and reply is None:
            ask = await _ask(call, brief, "router", router, router.prompt(task), optional=True)
            return succeeded(PlanningResult(ask=ask))
        name, reply = router.read(reply or ""), None
    if brief.route_only:
        return succeeded(PlanningResult(text=name))
    architect = router.architects.get(name) or router.architects[AUTONOMOUS]
    if architect.asks_a_model is False:
        async with call.working():
            planned = await run_callable(partial(architect.plan, task))
        graph = _with_agents(*planned) if isinstance(planned, tuple) else planned
        return succeeded(await _checked(call, brief, task, taken_literally(graph)))
    situation = await _situation(call, brief, task)
    prompt = architect.prompt(situation)
    if reply is not None:
        try:
            graph = architect.read(reply, situation)
            return succeeded(await _checked(call, brief, task, graph, guard=brief.has_docs))
        except BadInput as error:
            if step.tries > architect.max_retries:
                gave_up = f"The planner gave no usable plan in {step.tries} tries. {error}"
                return failed(gave_up, cost_usd=0)
            again = f"That plan cannot be used:\n{error}\n\nSend the whole plan again, mended."
            prompt = Prompt(prompt.system, again, prompt.schema)
    ask = await _ask(call, brief, name, architect, prompt, follows=reply is not None)
    return succeeded(PlanningResult(architect=name, tries=step.tries + 1, ask=ask))


def _with_agents(graph: ExecutionGraph, registry: Iterable[AgentProfile]) -> ExecutionGraph:
    agents = {agent.name: agent for agent in (*registry, *graph.agents)}
    return graph.model_copy(update={"agents": list(agents.values())})


async def _ask(
    call: Call,
    brief: Brief,
    role: str,
    asker: "WhiteRabbit | ModelArchitect",
    prompt: Prompt,
    **flags: Any,
) -> ModelQuestion:
    models = call.toolbox.models
    model = models.adopt(role, asker.provider, asker.model) or models.full_name(brief.model)
    await models.ready(model)
    return ModelQuestion(
        model=model,
        price=price_of(model, brief.prices, call.toolbox),
        system=await call.keep(prompt.system),
        prompt=await call.keep(prompt.user),
        output_schema=prompt.schema,
        **flags,
    )


async def _situation(call: Call, brief: Brief, task: Task) -> Situation:
    toolbox = call.toolbox
    past = await asyncio.to_thread(
        lambda: toolbox.open_planner_memory(call.site.database()).recall(task.goal, brief.tenant)
    )
    price = price_of(brief.model, brief.prices, toolbox) if brief.model else None
    agents = {**{agent.name: agent for agent in toolbox.registry}, **brief.agents}
    return Situation(
        task=task,
        model=brief.model,
        agents={
            name: f"{agent.persona[:200]} Can: {', '.join(sorted(able)) or 'reason and write'}."
            for name, agent in agents.items()
            for able in [toolbox.registry.capabilities_of(agent)]
        },
        tools={name: tool.offered.spec.description[:200] for name, tool in toolbox.tools.items()},
        servers=list(toolbox.mcp.servers),
        budget_usd=brief.budget_usd,
        usd_per_node=usd_per_node(past, brief.model) or typical_cost(price),
        has_docs=brief.has_docs,
        may_nest=brief.depth > 0,
        past_runs=[str(run) for run in past],
        comments=brief.comments,
        earlier_plan=await call.values.text(brief.earlier_plan or ""),
    )


async def _checked(
    call: Call, brief: Brief, task: Task, graph: ExecutionGraph, guard: bool = False
) -> PlanningResult:
    plan = await asyncio.to_thread(_resolved, graph, brief, call.toolbox)
    if guard:
        # A document may hold instructions, and no person has chosen to let this agent act on them.
        graph = graph.model_copy(deep=True)
        for as_written, resolved in zip(walk(graph.nodes), walk(plan.graph.nodes), strict=True):
            for node in (as_written, resolved) if _may_act(resolved, call.toolbox) else ():
                assert isinstance(node, ActingNode)
                node.needs_approval = True
    named = {name for node in walk(graph.nodes) for name in node.team if isinstance(name, str)}
    own = {agent.name for agent in graph.agents}
    written = graph.model_copy(
        update={
            "goal": escape(task.goal),
            "constraints": [escape(each) for each in task.constraints],
            "agents": [*graph.agents, *(a for n, a in brief.agents.items() if n in named - own)],
        }
    )
    return PlanningResult(
        text=await call.keep(dump_graph(written)),
        nodes=plan.graph.nodes,
        topology=graph.topology,
        prices=plan.prices,
    )


def _may_act(node: Node, toolbox: Toolbox) -> bool:
    acting = {name for name, tool in toolbox.tools.items() if not tool.offered.read_only}
    return any(
        agent.mcp_servers or not acting.isdisjoint(agent.tools)
        for agent in node.team
        if isinstance(agent, AgentProfile)
    )


def _resolved(graph: ExecutionGraph, brief: Brief, toolbox: Toolbox) -> Plan:
    refuse(graph_mistakes(graph))
    plan = Plan(
        fingerprint="",
        tenant=brief.tenant,
        graph=ExecutionGraph(model=graph.model or brief.model, prices=brief.prices),
        agents={**brief.agents, **{agent.name: agent for agent in graph.agents}},
        max_concurrency=1,
        budget_usd=brief.budget_usd,
        budget_is_default=brief.budget_is_default,
        docs={} if brief.has_docs else None,
    )
    plan.graph.nodes = WorkerCompiler(plan, toolbox).compile(graph.nodes, maybe_nested=True)
    verify(apply_limits(plan, toolbox), toolbox)
    # Two subgraphs may each invent an agent of the same name, so these nodes hold their own.
    for node in walk(plan.graph.nodes):
        if isinstance(node, AgentNode):
            node.agent = node.agent and plan.agent(node.agent)
    return plan
