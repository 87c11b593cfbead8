"""By the simulator's books, a document that several nodes read is paid for in full once."""

import asyncio
from datetime import timedelta

import pytest

from smythe_temporal.engine import caching
from tests.support.graphs import eventually, finish, graph, statuses
from tests.support.prompt_cache import PromptCache
from tests.support.simulator import text_of

AGENT = {"name": "Reviewer", "persona": "You review contracts."}
LONG_AGENT = {"name": "Reviewer", "persona": "You review contracts. " * 1000}


def document(number):
    return f"doc-{number} " + "The parties agree. " * 1000


def ask(id, of="${item}", **keys):
    return {"id": id, "label": f"Answer ask-{id} of {of}", "agent": AGENT, "max_tokens": 99, **keys}


def maps(ids, count, **keys):
    over = [document(n) for n in range(count)]
    return [{"id": id, "kind": "map", "over": over, "each": ask(id, **keys)} for id in ids]


def about_one(*nodes, **keys):
    return graph(*nodes, inputs={"doc": document(0)}, **keys)


def uses(sim, of=""):
    """A letter for each call that was answered: `w` wrote a document, and `r` read one."""
    calls = [x for x in sim.calls if x.id.endswith(of) and x.status == 200]
    return "".join("w" if x.cached.written else "r" if x.cached.read else "-" for x in calls)


async def test_maps_side_by_side_write_each_document_once(swarm, sim, every_way, request):
    state = await finish(swarm, graph(*maps("abc", 3)), max_concurrency=2)
    assert state.status == "completed" and float(state.cost_usd) == pytest.approx(sim.billed_usd)
    assert set(sim.counts.values()) == {1} and len(sim.calls) == 9 and sim.peak_in_flight <= 2
    assert all(x.prompt.count(document(x.id[-1])) == 1 for x in sim.calls)
    if "continued" not in request.node.name:  # a new execution knows of no entry
        assert [uses(sim, f"doc-{n}") for n in range(3)] == ["wrr"] * 3


async def test_a_document_is_finished_before_the_next_so_its_entry_does_not_expire(swarm, sim):
    await swarm.execute_async(graph(*maps("abc", 3)), max_concurrency=1)
    assert [call.id[-1] for call in sim.calls] == list("000111222")


@pytest.mark.parametrize("model", ["anthropic:claude-haiku-4-5", "openai:gpt-6-luna"])
async def test_nodes_that_start_together_do_not_all_write(swarm, sim, model):
    await swarm.execute_async(about_one(*(ask(id, "${doc}") for id in "abc"), model=model))
    assert uses(sim) == "wrr"


@pytest.mark.slow
async def test_inputs_keep_their_order_and_a_persona_may_hold_the_document(swarm, sim):
    sim.scripts["ask-y"] = {"say": document(1)}
    readers = [ask(id, "these", depends_on=["x", "y"]) for id in "ab"]
    await swarm.execute_async(graph(ask("x", "it"), ask("y", "it"), *readers))
    assert uses(sim, "doc-1") == "wr"
    assert sim.calls[-1].prompt.index('from="x"') < sim.calls[-1].prompt.index('from="y"')
    agent = {"name": "Expert", "persona": "You know ${doc}"}
    await swarm.execute_async(about_one(*(ask(id, "it", agent=agent) for id in "ab")))
    assert uses(sim, "doc-0") == "wr"


async def test_passes_in_turn_share_it_too(swarm, sim):
    nodes = [ask("a"), ask("b", depends_on=["a"]), ask("c", depends_on=["b"])]
    sim.scripts = {f"ask-{id} doc-{n}": {"say": "Yes."} for id in "ab" for n in range(2)}
    each = {"kind": "subgraph", "nodes": nodes}
    await swarm.execute_async(graph({**maps("m", 2)[0], "each": each}))
    assert [uses(sim, f"doc-{n}") for n in range(2)] == ["wrr"] * 2


async def test_a_document_that_nobody_else_can_read_from_the_cache_is_not_marked(swarm, sim):
    sim.scripts["ask-d doc-0"] = {"say": "{}"}
    others = {
        "a": {},
        "b": {"agent": {"name": "Other", "persona": "You are another."}},
        "c": {"model": "claude-sonnet-4-5"},
        "d": {"output_schema": {"type": "object", "properties": {}}},
        "e": {"effort": "low"},
        "f": {"when": "1 == 2"},
    }
    await swarm.execute_async(about_one(*(ask(id, "${doc}", **x) for id, x in others.items())))
    await swarm.execute_async(graph(*maps("g", 2)))
    assert uses(sim) == "-" * 7 and all(x.prompt.startswith("Answer") for x in sim.calls)


@pytest.mark.slow
async def test_a_long_persona_is_written_once_and_costs_no_document_its_entry(swarm, sim):
    await swarm.execute_async(graph(*maps("a", 4, agent=LONG_AGENT)))
    assert uses(sim) == "wrrr"
    sim.calls.clear()
    await swarm.execute_async(graph(*maps("bc", 4, agent=LONG_AGENT)))
    assert [uses(sim, f"doc-{n}") for n in range(4)] == ["wr"] * 4


async def test_a_reader_takes_the_place_of_a_writer_that_fails(swarm, sim):
    sim.scripts["ask-a doc-0"] = {"fail": [400]}
    nodes = [ask(id, "${doc}", failure_policy="skip", max_retries=0) for id in "abc"]
    state = await finish(swarm, about_one(*nodes))
    assert statuses(state) == {"a": "skipped", "b": "completed", "c": "completed"}
    assert uses(sim) == "wr"


@pytest.mark.slow
async def test_readers_do_not_wait_for_the_end_of_a_long_reply(swarm, sim, monkeypatch):
    monkeypatch.setattr(caching, "TO_BEGIN", timedelta(seconds=3))
    sim.scripts["ask-a doc-0"] = {"hold": 0, "begin": 0}
    handle = await swarm.start_async(about_one(*(ask(id, "${doc}") for id in "abc")))
    await eventually(lambda: len(sim.calls) == 3)
    assert uses(sim) == "wrr" and not sim.calls[0].end
    sim.release()
    assert (await handle.wait()).status == "completed"


@pytest.mark.slow
async def test_an_entry_that_expired_in_a_pause_is_written_once_more(swarm, sim, monkeypatch):
    monkeypatch.setattr(caching, "FRESH_FOR", timedelta(seconds=5))
    sim.scripts["ask-a doc-0"] = {"hold": 0}
    handle = await swarm.start_async(about_one(*(ask(id, "${doc}") for id in "abcd")))
    await eventually(lambda: sim.calls)
    await handle.pause()
    sim.release()
    await asyncio.sleep(5.5)
    sim.cache = PromptCache()
    await swarm.resume_async(handle.id)
    assert uses(sim) == "wwrr"


@pytest.mark.slow
async def test_reuse_takes_cached_replies_and_marks_only_what_is_still_shared(swarm, sim, run_id):
    await swarm.execute_async(graph(*maps("ab", 2)), id=run_id)
    for ids, expected in (("abc", "-"), ("ade", "wr")):
        sim.calls.clear()
        sim.cache = PromptCache()
        await swarm.execute_async(graph(*maps(ids, 2)), reuse=run_id)
        assert [uses(sim, f"doc-{n}") for n in range(2)] == [expected] * 2


@pytest.mark.slow
async def test_the_estimate_knows_what_the_cache_saves(swarm, sim):
    sim.scripts = {f"ask-{id} doc-{n}": {"full": True} for id in "abc" for n in range(2)}
    for work in (graph(*maps("abc", 2)), about_one(*(ask(id, "${doc}") for id in "abc"))):
        sim.calls.clear()
        sim.cache = PromptCache()
        estimate = await swarm.estimate_async(work)
        await swarm.execute_async(work)
        assert float(estimate.estimated_cost_usd) == pytest.approx(sim.billed_usd, rel=0.1)


def test_the_simulator_keeps_the_providers_rules():
    def request(text, question="?", **keys):
        marked = {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
        content = [marked, {"type": "text", "text": question}]
        return {
            "model": "claude-haiku-4-5",
            "messages": [{"role": "user", "content": content}],
            **keys,
        }

    def use(request):
        found = cache.use(request, text_of)
        return found.read, found.written

    cache, first = PromptCache(), request("x" * 20_000)
    writing = cache.use(first, text_of)
    assert use(first) == (0, 5000) and use(request("x" * 16_000)) == (0, 0)
    cache.begin(first, writing)
    assert use(request("x" * 20_000, "Another?")) == (5000, 0)
    assert use(request("x" * 20_000, output_config={"effort": "low"})) == (0, 5000)
    cache.life_s = -1
    cache.begin(first, writing)
    assert use(first) == (0, 5000)
