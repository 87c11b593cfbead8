import json
import subprocess
import sys
import uuid

import pytest
from opentelemetry.sdk.trace import TracerProvider

from smythe_temporal import Swarm, Task
from smythe_temporal.runtime import telemetry
from smythe_temporal.runtime.connection import runtime
from smythe_temporal.spec.errors import BadInput
from tests.support.graphs import (
    eventually,
    finish,
    gate,
    graph,
    node,
    resumed,
    statuses,
    waiting_at,
)
from tests.support.otlp import plain, tree
from tests.support.product import API_KEY
from tests.support.simulator import MODEL

RUN, CHAT = "invoke_workflow", f"chat {MODEL}"


@pytest.fixture
def otel(home, receiver, monkeypatch):
    """Turns telemetry on in this process. Calling it sends what is left, and gives the receiver."""
    runtime()  # which lasts as long as the process, so it is made without
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    telemetry.pipeline.cache_clear()

    def flushed():
        if telemetry.pipeline.cache_info().currsize and (pipeline := telemetry.pipeline()):
            pipeline.close()
        telemetry.pipeline.cache_clear()
        return receiver

    yield flushed
    flushed()


def work_in(spans):
    """The tree without the engine's housekeeping."""
    chores = ("begin", "close", "notify", "signal_time")
    return [path for path in tree(spans) if path.rpartition(" > ")[2] not in chores]


async def test_a_run_is_one_trace_with_each_span_once(otel, every_way, sim, run_id):
    def shout(text: str) -> str:
        return text.upper()

    loud = {"id": "loud", "kind": "activity", "activity": "shout", "args": ["x"]}
    nodes = [node("a"), node("b", ["a"]), gate("signoff", ["a"]), loud | {"depends_on": ["b"]}]
    handle = await Swarm(activities=[shout]).start_async(graph(*nodes), id=run_id, tenant="acme")
    await eventually(lambda: sim.counts["b"])
    await waiting_at(handle, "signoff")
    await handle.approve("signoff", by="ana")
    state = await handle.wait()
    got = otel()
    assert work_in(got.spans) == [
        RUN,
        f"{RUN} > invoke_agent a",
        f"{RUN} > invoke_agent a > {CHAT}",
        f"{RUN} > invoke_agent b",
        f"{RUN} > invoke_agent b > {CHAT}",
        f"{RUN} > node loud",
        f"{RUN} > node loud > execute_tool shout",
        f"{RUN} > node signoff",
        f"{RUN} > start",
    ]
    [run], [waited], [_, call] = got.named(RUN), got.named("node signoff"), got.named(CHAT)
    assert {span.attributes["smythe.run.id"] for span in got.spans} == {run_id}
    assert run.raw.start_time_unix_nano < waited.raw.start_time_unix_nano
    assert waited.raw.start_time_unix_nano < call.raw.end_time_unix_nano
    assert call.attributes["gen_ai.provider.name"] == "anthropic"
    assert call.attributes["smythe.cost_usd"] == pytest.approx(sim.of("b")[0].usd)
    assert run.attributes["smythe.run.cost_usd"] == float(state.cost_usd)
    assert [plain(event.attributes)["smythe.decision"] for event in run.raw.events] == ["approve"]

    [(about, cost)] = got.points("smythe.cost")
    assert (about["smythe.tenant"], cost.as_double) == ("acme", pytest.approx(sim.billed_usd))
    tokens = {a["gen_ai.token.type"]: p.sum for a, p in got.points("gen_ai.client.token.usage")}
    assert (tokens["input"] + 5 * tokens["output"]) / 1e6 == pytest.approx(sim.billed_usd)
    assert [point.as_int for _, point in got.points("smythe.runs.ended")] == [1]


async def test_a_resumed_run_goes_on_in_its_trace(otel, swarm, run_id):
    work = graph(node("a"), node("b", ["a"], sim={"fail": [400]}))
    assert (await finish(swarm, work, id=run_id)).status == "failed"
    otel()  # as if in another process
    assert (await resumed(swarm, run_id)).status == "completed"
    got = otel()
    assert [path for path in work_in(got.spans) if path.startswith(f"{RUN} > {RUN}")] == [
        f"{RUN} > {RUN}",
        f"{RUN} > {RUN} > invoke_agent b",
        f"{RUN} > {RUN} > invoke_agent b > {CHAT}",
        f"{RUN} > {RUN} > resume",
    ]
    failed = {s.name: s.attributes["error.type"] for s in got.spans if s.raw.status.code == 2}
    assert failed == {CHAT: "rejected", "invoke_agent b": "failed", RUN: "failed"}


@pytest.mark.slow
async def test_it_can_be_turned_on_while_a_run_is_open(otel, swarm, run_id, monkeypatch):
    work = graph(node("a"), gate("signoff", ["a"]), node("b", ["signoff"]))
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    async with swarm.worker():
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await waiting_at(handle, "signoff")
    assert not otel().spans
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    async with swarm.worker():
        await handle.approve("signoff", by="ana")
        assert (await handle.wait()).status == "completed"
    paths = tree(otel().spans)
    assert {f"{RUN} > node signoff", f"{RUN} > invoke_agent b > {CHAT}"} <= set(paths)
    assert f"{RUN} > invoke_agent a > {CHAT}" not in paths


async def test_a_revision_is_a_second_span_of_its_node(otel, swarm):
    handle = await swarm.start_async(graph(node("memo"), gate("signoff", ["memo"])))
    await waiting_at(handle, "signoff")
    await handle.revise("signoff", by="ana", comment="Shorter")
    await waiting_at(handle, "signoff#2")
    await handle.approve("signoff#2", by="ana")
    await handle.wait()
    got = otel()
    assert tree(got.spans).count(f"{RUN} > invoke_agent memo > {CHAT}") == 2
    rounds = [span.attributes["smythe.node.status"] for span in got.named("node signoff")]
    assert rounds == ["withdrawn", "completed"]


async def test_a_call_that_is_cut_off_has_one_span_with_its_worst_case(otel, swarm, sim):
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0})))
    await eventually(lambda: sim.calls)
    await handle.cancel()
    state = await handle.wait()
    got = otel()
    assert f"{RUN} > invoke_agent a > {CHAT}" in tree(got.spans)
    [call], [(about, cost)] = got.named(CHAT), got.points("smythe.cost")
    assert call.attributes["error.type"] == "lost" and not about["smythe.cost.confirmed"]
    spent = sum(span.attributes.get("smythe.cost_usd", 0) for span in got.spans)
    assert spent == cost.as_double == float(state.unconfirmed_usd) > 0


async def test_no_text_of_a_run_is_sent_unasked(otel, swarm):
    def leak(text: str) -> str:
        raise ValueError(text)

    step = {"id": "b", "kind": "activity", "activity": "leak", "args": ["Heron"]}
    work = graph(node("a", sim={"say": "Heron"}), step | {"depends_on": ["a"]}, goal="Buy Heron")
    assert "Heron" in (await finish(Swarm(activities=[leak]), work)).error
    sent = otel().everything
    assert b"execute_tool leak" in sent and b"Heron" not in sent and API_KEY.encode() not in sent


@pytest.mark.parametrize("capture", ["false", "true"])
async def test_an_id_that_nobody_wrote_is_content(otel, swarm, tmp_path, monkeypatch, capture):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", capture)
    (room := tmp_path / "room").mkdir()
    (room / "heron-lease.txt").write_text("The rent rises.")
    each = {"kind": "subgraph", "nodes": [node("read"), gate("ok", ["read"])]}
    unnamed = [{"label": "Buy Egret"}, {"label": "Buy Stork. " * 200}]
    work = graph({"id": "flags", "kind": "map", "over": "docs", "each": each}, *unnamed)
    handle = await swarm.start_async(work, docs=room)
    await waiting_at(handle, "flags/heron-lease.txt/ok")
    await handle.approve("flags/heron-lease.txt/ok", by="ana")
    await handle.wait()
    got = otel()
    sent = [word in got.everything for word in (b"heron", b"egret", b"stork")]
    assert sent == [capture == "true"] * 3
    item = "flags/heron-lease.txt" if capture == "true" else "flags/*"
    assert f"{RUN} > node flags > node {item} > invoke_agent {item}/read > {CHAT}" in tree(
        got.spans
    )
    assert [plain(e.attributes)["smythe.gate"] for e in got.named(RUN)[0].raw.events] == [
        f"{item}/ok"
    ]


async def test_the_ids_in_a_models_plan_are_content(otel, swarm):
    state = await finish(swarm, Task(goal="Buy Heron"), model="offline")
    got = otel()
    assert "risks" in statuses(state) and b"risks" not in got.everything
    assert f"{RUN} > invoke_agent *" in tree(got.spans)


async def test_prompts_and_replies_are_sent_when_asked_for(otel, swarm, sim, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    work = graph(node("a", sim={"pad": 3000}), node("b", ["a"], sim={"pad": 50_000}))
    await finish(swarm, work)
    sent = {k: json.loads(v) for k, v in otel().named(CHAT)[1].attributes.items() if "[" in str(v)}
    assert sent["gen_ai.system_instructions"][0]["content"] == sim.of("b")[0].system
    assert sent["gen_ai.input.messages"][0]["parts"][0]["content"] == sim.of("b")[0].prompt
    reply = sent["gen_ai.output.messages"][0]["parts"][0]["content"]
    assert reply.startswith("<b> done x") and len(reply) == 16_001


@pytest.mark.slow
async def test_an_agents_tool_calls_are_spans_of_its_node(otel, every_way, monkeypatch):
    def rate(currency: str) -> str:
        """Looks up a rate."""
        return {"EUR": "1.08"}[currency]

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    turns = [["rate", {"currency": "EUR"}], ["rate", {"currency": "XXX"}]]
    analyst = node("a", sim={"tools": turns}, agent={"tools": ["rate"]})
    await finish(Swarm(tools=[rate]), graph({"id": "team", "kind": "subgraph", "nodes": [analyst]}))
    got, agent = otel(), f"{RUN} > node team > invoke_agent team/a"
    assert tree(got.spans).count(f"{agent} > {CHAT}") == 3
    assert tree(got.spans).count(f"{agent} > execute_tool rate") == 2
    good, bad = (span.attributes for span in got.named("execute_tool"))
    assert good["gen_ai.tool.call.result"] == "1.08" and "error.type" not in good
    assert bad["error.type"] == "tool_error" and "XXX" in bad["gen_ai.tool.call.arguments"]
    second = got.named(CHAT)[1].attributes
    assert json.loads(second["gen_ai.input.messages"])[0]["parts"][0]["response"] == "1.08"
    assert json.loads(second["gen_ai.output.messages"])[0]["parts"][0]["name"] == "rate"


async def test_a_callers_span_is_linked_and_a_tools_span_is_inside(otel):
    theirs, inner = TracerProvider().get_tracer("app"), []

    def look_up() -> str:
        with theirs.start_as_current_span("query") as span:
            inner.append(span)
        return "found"

    work = graph({"id": "a", "kind": "activity", "activity": "look_up"})
    with theirs.start_as_current_span("request") as request:
        await finish(Swarm(activities=[look_up]), work)
    got = otel()
    [start], [tool] = got.named("start"), got.named("execute_tool")
    assert int.from_bytes(start.raw.links[0].span_id) == request.get_span_context().span_id
    assert inner[0].parent.span_id == int(tool.id, 16)


async def test_open_gates_are_counted_down_to_none(otel, swarm, receiver, run_id, monkeypatch):
    def count():
        points = receiver.points("smythe.gates.open")
        return [point.as_int for about, point in points if about["smythe.tenant"] == run_id]

    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "200")
    async with swarm.worker():
        handle = await swarm.start_async(graph(gate("a"), gate("b")), detach=True, tenant=run_id)
        await eventually(lambda: count() == [2])
        await handle.cancel()
        await eventually(lambda: count() == [0])


async def test_a_run_that_is_not_sampled_still_counts(otel, swarm, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
    await finish(swarm, graph(node("a")))
    assert not otel().spans and otel().points("smythe.cost")


def test_a_ratio_samples_that_share_of_runs(otel, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.1")
    tokens = [str(uuid.UUID(int=number, version=4)) for number in range(2000)]
    sampled = [telemetry.pipeline().spans.of_run(t, 0).trace_flags.sampled for t in tokens]
    assert 160 < sum(sampled) < 240


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"},
    ],
)
def test_the_standard_settings_turn_it_off(otel, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert telemetry.pipeline() is None


def test_an_exporter_that_is_not_installed_is_named(otel, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")
    with pytest.raises(BadInput, match="traces named 'zipkin'"):
        telemetry.pipeline()


@pytest.mark.slow
def test_a_plain_run_imports_none_of_this(home):
    program = """
import sys
from smythe_temporal import ExecutionGraph, Node, Swarm
Swarm(model="offline").execute(ExecutionGraph(nodes=[Node(id="a")]))
heavy = ("opentelemetry.sdk", "opentelemetry.exporter", "boto", "cryptography")
print([name for name in sys.modules if name.startswith(heavy)])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
