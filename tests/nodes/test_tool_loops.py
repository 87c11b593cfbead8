import asyncio
import json
import re

import pytest

from smythe_temporal import (
    AgentProfile,
    BadInput,
    FolderSkillProvider,
    MCPToolRuntime,
    Registry,
    Swarm,
    idempotency_key,
    tool,
)
from tests.support.graphs import (
    eventually,
    finish,
    graph,
    node,
    persona,
    resumed,
    until,
    waiting_at,
)
from tests.support.history import history_bytes
from tests.support.simulator import turn_of
from tests.tools.servers import TOKEN, bare, http_ledger, lines, stdio_ledger


@pytest.fixture
def sent():
    return []


@pytest.fixture
def swarm(home, sent, run_id):
    def email(to: str) -> str:
        """Send an e-mail."""
        sent.append((to, idempotency_key()))
        return f"sent to {to}"

    @tool(needs_approval=True)
    def pay(usd: int) -> str:
        sent.append(usd)
        return "paid"

    @tool(read_only=True)
    def page(size: int, mark: str = "") -> str:
        return mark + "".join(f"{n:09}\n" for n in range(size // 10))

    def broken() -> str:
        raise ValueError("no such account")

    meeting = asyncio.Barrier(2)

    async def meet() -> str:
        await meeting.wait()
        return "met"

    @tool(read_only=True)
    async def stuck() -> str:
        await asyncio.Event().wait()

    return Swarm(tools=[email, pay, page, broken, meet, stuck], task_queue=run_id)


def clerk(turns, sim=None, servers=(), **keys):
    tools = [] if servers else ["email", "pay", "page", "broken", "meet", "stuck"]
    agent = {"tools": tools, "mcp_servers": list(servers)}
    return node("clerk", sim={"tools": turns, **(sim or {})}, agent=agent, **keys)


def results_in(call):
    return [block for block in call.request["messages"][-1]["content"] if "tool_use_id" in block]


async def test_calls_of_one_reply_run_side_by_side_and_errors_go_to_the_model(
    swarm, sim, every_way
):
    turns = [[["meet", {}], ["meet", {}], ["broken", {}]], [["email", {"too": 1}], ["nope", {}]]]
    result = await swarm.execute_async(graph(clerk(turns)))
    first, second = results_in(sim.calls[1]), results_in(sim.calls[2])
    assert [each["content"] for each in first] == ["met", "met", "ValueError: no such account"]
    assert [each["is_error"] for each in [*first, *second]] == [False, False, True, True, True]
    assert "no tool named 'nope'" in second[1]["content"]
    assert all("cache_control" in call.request for call in sim.calls)
    assert [span.name for span in result.trace].count("tool") == 4
    assert result.total_cost_usd == pytest.approx(sim.billed_usd)


async def test_a_retry_and_a_resume_repeat_no_finished_call(swarm, sim, sent, run_id):
    script = {"stop": ["refusal", "refusal", "end_turn"]}
    work = graph(
        clerk([["email", {"to": "a"}], ["email", {"to": "a"}]], script, failure_policy="retry")
    )
    assert (await finish(swarm, work, id=run_id)).status == "failed"
    assert (await resumed(swarm, run_id)).status == "completed"
    assert len(sent) == len(set(sent)) == 2, "each call has a key of its own"
    assert [turn_of(call.request) for call in sim.calls] == [0, 1, 2, 2, 2]


async def test_each_call_that_needs_approval_has_its_own_gate(swarm, sim, sent, every_way):
    turns = [[["pay", {"usd": usd}] for usd in (1, 2, 3)], ["pay", {"usd": 4}]]
    handle = await swarm.start_async(graph(clerk(turns)))
    state = await waiting_at(handle, "clerk:pay", "clerk:pay#2", "clerk:pay#3")
    assert [json.loads(gate.details)["usd"] for gate in state.waiting_for] == [1, 2, 3]
    await handle.approve("clerk:pay#3")
    await handle.reject("clerk:pay#2", by="audit", comment="Too dear")
    await handle.approve("clerk:pay")
    await waiting_at(handle, "clerk:pay#4")
    await handle.revise("clerk:pay#4", "Pay less")
    await handle.result()
    assert sorted(sent) == [1, 3]
    assert (
        "audit rejected it. Too dear" in sim.calls[1].prompt and "Pay less" in sim.calls[2].prompt
    )


async def test_a_loop_is_warned_then_fails_at_its_limit(swarm, sim, sent):
    turns = [["email", {"to": str(n)}] for n in range(9)]
    state = await finish(swarm, graph(clerk(turns, max_tool_iterations=2)))
    assert "max_tool_iterations" in state.error and len(sent) == 2
    assert ["no tool calls left" in call.prompt for call in sim.calls] == [False, False, True]


async def test_a_read_only_call_that_times_out_is_an_error_for_the_model(swarm, sim):
    await swarm.execute_async(graph(clerk([["stuck", {}]], tool_timeout_s=0.1)))
    assert "no result within 0.1 s" in results_in(sim.calls[1])[0]["content"]


async def test_a_result_of_5_mb_is_stored_and_read_in_parts(swarm, sim, connection, run_id):
    def brain(request):
        key = re.search(r"key-\w+", json.dumps(request["messages"]))
        rest = ["gather", {"key": key and key[0], "offset": 4_999_980}]
        return {"id": "reader", "tools": [["page", {"size": 5_000_000}], rest]}

    sim.brain = brain
    reader = {"id": "reader", "agent": {"name": "reader", "tools": ["page"]}}
    await swarm.execute_async(graph(reader), id=run_id)
    assert len(sim.calls[1].prompt) < 30_000
    assert results_in(sim.calls[2])[0]["content"] == "000499998\n000499999\n"
    assert await history_bytes(connection, run_id) < 50_000


@pytest.mark.slow
async def test_history_grows_with_the_turns_and_not_the_conversation(swarm, sim, connection):
    sizes = {}
    for turns in (50, 100):
        script = [["page", {"size": 5000, "mark": str(n)}] for n in range(turns)]
        work = graph(clerk(script, max_tool_iterations=100), goal="x " * 100_000)
        result = await swarm.execute_async(work, max_budget_usd=200)
        sizes[turns] = await history_bytes(connection, result.execution_id, skip_input=True)
    print(sizes)
    assert len(sim.calls[-1].prompt) > 700_000
    assert sizes[100] < 2.05 * sizes[50] and sizes[100] < 600_000


async def test_an_agent_reads_a_skill_when_it_needs_it(home, sim, tmp_path):
    (tmp_path / "ratios").mkdir()
    (tmp_path / "ratios/SKILL.md").write_text("---\ndescription: For accounts.\n---\nDivide debt.")
    agent = AgentProfile(name="a", persona=persona("a", tools=[["read_skill", {"name": "ratios"}]]))
    swarm = Swarm(registry=Registry([agent], skill_provider=FolderSkillProvider(tmp_path)))
    await swarm.execute_async(graph({"id": "n", "required_capabilities": ["ratios"]}))
    assert "ratios: For accounts." in sim.calls[0].system
    assert ["Divide debt." in call.prompt + call.system for call in sim.calls] == [False, True]


async def test_a_missing_tool_or_capability_is_refused_before_any_call(swarm, sim):
    with pytest.raises(BadInput, match="Did you mean 'email'"):
        await swarm.execute_async(graph(node("a"), node("b", ["a"], agent={"tools": ["emails"]})))
    with pytest.raises(BadInput, match="No agent has the capability 'law'"):
        await swarm.execute_async(graph(node("a"), {"id": "b", "required_capabilities": "law"}))
    assert not sim.calls


@pytest.mark.slow
async def test_a_server_that_exits_mid_call_needs_a_decision_and_the_model_is_told(
    swarm, sim, tmp_path
):
    server = stdio_ledger(tmp_path / "ledger")
    turns = [["remember", {"note": "a"}], ["remember", {"note": "b"}], ["crash", {}]]
    turns.append(["remember", {"note": "c"}])
    handle = await swarm.start_async(graph(clerk(turns, servers=[server])))
    [gate] = (await waiting_at(handle, "clerk:unknown")).waiting_for
    assert "ledger" in gate.question
    await handle.revise(gate.gate, "It went through")
    await handle.result()
    said = [results_in(call)[0]["content"] for call in sim.calls[1:]]
    assert said == ["a", "a,b", "It went through", "c"]
    assert "opened anew" in sim.calls[-1].prompt and lines(tmp_path / "ledger") == ["crash"]
    assert not swarm.toolbox.mcp.has_sessions


@pytest.mark.slow
async def test_two_servers_with_one_tool_name_each_get_their_calls(swarm, sim, tmp_path):
    long = "a.very.long.name." * 6
    servers = [stdio_ledger(tmp_path / "one", "one"), stdio_ledger(tmp_path / "two", long)]
    servers = [each.model_copy(update={"allowed_tools": ("append",)}) for each in servers]

    def brain(request):
        names = [each["name"] for each in request["tools"] if "append" in each["name"]]
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
        return {"id": "a", "tools": [[[name, {"line": str(n)}] for n, name in enumerate(names)]]}

    sim.brain = brain
    await swarm.execute_async(graph({"id": "a", "agent": {"name": "a", "mcp_servers": servers}}))
    assert (lines(tmp_path / "one"), lines(tmp_path / "two")) == (["0"], ["1"])


async def test_a_shared_worker_runs_no_program_and_reads_no_folder_that_a_submission_names(
    swarm, sim, tmp_path
):
    (tmp_path / "inside").mkdir()
    (tmp_path / "outside.txt").write_text("secret")
    (tmp_path / "inside/link").symlink_to(tmp_path)
    nested = {"id": "s", "kind": "subgraph", "nodes": [clerk([], servers=[bare("x")])]}
    async with swarm.worker(docs_root=tmp_path / "inside"):
        program = await finish(swarm, graph(nested), detach=True)
        folder = await finish(swarm, graph(node("a")), docs=tmp_path / "inside/link", detach=True)
    assert "may not start or call" in program.error and "--docs-root" in folder.error
    with pytest.raises(BadInput, match="may not start or call"):
        await swarm.reopen(program.id)
    assert not sim.calls


@pytest.mark.slow
async def test_on_a_fleet_calls_follow_their_session_and_move_when_its_worker_goes(
    home, sim, tmp_path, run_id
):
    def member():
        runtime = MCPToolRuntime([stdio_ledger(tmp_path / "ledger")])
        return Swarm(tool_runtime=runtime, task_queue=run_id)

    async def serve(swarm):
        async with swarm.worker():
            await asyncio.Event().wait()

    swarms = [member(), member()]
    workers = [asyncio.create_task(serve(each)) for each in swarms]
    turns = [["remember", {"note": str(n)}] for n in range(7)]
    turns.insert(6, ["read", {}])
    server = {"name": "ledger", "needs_approval": ["read"]}
    try:
        handle = await swarms[0].start_async(graph(clerk(turns, servers=[server])), detach=True)
        await waiting_at(handle, "clerk:ledger__read")
        assert results_in(sim.calls[-1])[0]["content"] == "0,1,2,3,4,5"
        [holder] = [n for n, each in enumerate(swarms) if each.toolbox.mcp.has_sessions]
        workers[holder].cancel()
        await asyncio.wait([workers[holder]])
        await handle.approve("clerk:ledger__read")
        await handle.result()
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.wait(workers)
    assert results_in(sim.calls[-1])[0]["content"] == "6" and "opened anew" in sim.calls[-1].prompt
    await eventually(lambda: not any(each.toolbox.mcp.has_sessions for each in swarms))


@pytest.mark.slow
def test_a_token_reaches_its_http_server_and_nothing_else(app, sim, tmp_path):
    app.env["LEDGER_TOKEN"] = TOKEN
    turns = [["append", {"line": "one"}], ["echo_secret", {}]]
    turns.append(["echo_secret", {"through": "protocol_error"}])
    with http_ledger(tmp_path / "ledger") as server:
        file = app.graph([clerk(turns, servers=[server.model_dump(mode="json")])])
        done = app.call("run", file, "--id", "r")
    app.ok("report", "r", "-o", "report.json")
    assert done.returncode == 0 and lines(tmp_path / "ledger") == ["one"]
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"LEDGER_TOKEN is" in data for data in written)
    seen = [*written, (done.stdout + done.stderr + str(sim.calls)).encode()]
    assert not any(TOKEN.encode() in data for data in seen)


@pytest.mark.slow
async def test_an_agent_reads_files_through_the_official_filesystem_server(swarm, sim, tmp_path):
    (tmp_path / "lease.txt").write_text("The rent is 4,200 a month.")
    server = {
        "name": "fs",
        "command": "npx",
        "args": ["-y", "@modelcontextprotocol/server-filesystem", str(tmp_path)],
        "allowed_tools": ["read_file", "list_directory"],
    }
    turns = [["list_directory", {"path": str(tmp_path)}]]
    turns.append(["read_file", {"path": str(tmp_path / "lease.txt")}])
    await swarm.execute_async(graph(clerk(turns, servers=[server])))
    assert sorted(sim.calls[0].tools) == ["fs__list_directory", "fs__read_file", "gather"]
    assert "lease.txt" in sim.calls[1].prompt and "4,200 a month" in sim.calls[2].prompt


@pytest.mark.slow
def test_after_kill_9_no_finished_call_repeats_and_a_cut_off_one_waits(app, sim, tmp_path):
    ledger = tmp_path / "ledger"
    turns = [["append", {"line": "one"}], ["append", {"line": "two", "linger_s": 60}]]
    file = app.graph([clerk(turns, servers=[stdio_ledger(ledger).model_dump(mode="json")])])
    app.start("run", file, "--id", "r")
    until(lambda: len(lines(ledger)) == 2)
    app.crash()
    resume = app.start("resume", "r")
    until(lambda: app.open_gates("r") == ["clerk:unknown"])
    app.ok("revise", "r", "clerk:unknown", "--comment", "appended two")
    assert resume.wait(60) == 0
    assert lines(ledger) == ["one", "two"] and len(sim.calls) == 3
