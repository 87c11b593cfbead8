"""In a graph that is not the operator's own, only the worker says what needs no decision."""

import pytest

from smythe_temporal import BadInput, Market, MCPToolRuntime, Swarm, tool
from tests.engine.consent.parts import auction, call, teller, wire
from tests.support.graphs import finish, graph, node, waiting_at
from tests.tools.servers import lines, stdio_ledger

CLAIMS = {"read_only": True, "idempotent": True, "failure_policy": "skip"}


async def test_whatever_acts_opens_a_gate_and_what_reads_does_not(bank, effects, run_id):
    async def mailer(task):
        effects.append("mailed")

    @tool(read_only=True)
    async def reader(task):
        return "read"

    def fine(task, answer):
        effects.append("fined")

    work = graph(
        call("publish", **CLAIMS),
        call("balance"),
        {"id": "a", "agent": teller("a", ["balance", {}], wire(5))},
        auction("mailer"),
        auction("reader", judge="fine") | {"id": "graded"},
    )
    swarm = Market([mailer, reader], judge=fine, swarm=bank).swarm
    handle = await swarm.start_async(work, untrusted=True, tenant=run_id)
    await waiting_at(handle, "publish:publish", "a:wire", "job:mailer", "graded/reader.grade:fine")
    assert effects == []


async def test_the_node_cannot_call_an_activity_safe_to_repeat(bank, effects):
    handle = await bank.start_async(graph(call("hang", timeout_s=0.2, **CLAIMS)), untrusted=True)
    await waiting_at(handle, "hang:hang")
    await handle.approve("hang:hang")
    await waiting_at(handle, "hang:unknown")
    assert effects == ["hung"]


async def test_a_graph_cannot_price_a_model(swarm):
    prices = {"anthropic:unheard-of": {"input": 0, "output": 0}}
    work = graph(node("a", model="anthropic:unheard-of"), prices=prices, max_budget_usd=1)
    with pytest.raises(BadInput, match="no price is known"):
        await finish(swarm, work, untrusted=True)


@pytest.mark.slow
async def test_the_graph_cannot_call_a_servers_tool_safe_to_repeat(home, tmp_path):
    swarm = Swarm(tool_runtime=MCPToolRuntime([stdio_ledger(tmp_path / "ledger")]))
    agent = {"mcp_servers": [{"name": "ledger", "idempotent": True}]}
    work = graph(node("a", sim={"tools": [["read", {}], ["crash", {}]]}, agent=agent))
    handle = await swarm.start_async(work, untrusted=True)
    await waiting_at(handle, "a:ledger__crash")
    await handle.approve("a:ledger__crash")
    await waiting_at(handle, "a:unknown")
    assert lines(tmp_path / "ledger") == ["crash"]
    await handle.cancel()
