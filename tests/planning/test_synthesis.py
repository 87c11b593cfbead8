import json

import pytest

from smythe_temporal import Swarm, SynthesisStrategy, Synthesizer
from smythe_temporal.planning.synthesis import as_row, structured
from tests.support.graphs import graph, node
from tests.support.simulator import MODEL

SMALL = {MODEL: {"input": 1, "output": 5, "context_tokens": 8000}}


def test_a_structured_merge_drops_nothing():
    outputs = {"a": 'Here:\n```json\n{"x": 1, "y": [2]}\n```', "b": '{"x": true, "y": [2]}'}
    assert json.loads(structured({**outputs, "c": "prose"})) == {
        "x": {"_conflict": {"a": 1, "b": True}},
        "y": [2],
        "c": "prose",
    }


def test_the_pieces_of_one_document_make_one_row():
    parts = [{"law": "", "cap": "one", "tags": ["a"]}, {"law": "Ohio", "cap": "two", "tags": ["b"]}]
    assert as_row(parts) == {"law": "Ohio", "cap": "one\ntwo", "tags": ["a", "b"]}


async def test_the_files_synthesis_wins_over_the_swarms(home, sim):
    swarm = Swarm(synthesizer=Synthesizer(strategy=SynthesisStrategy.STRUCTURED))
    nodes = node("a", sim={"say": '{"x": 1}'}), node("b", sim={"say": '{"y": 2}'})
    assert json.loads((await swarm.execute_async(graph(*nodes))).output) == {"x": 1, "y": 2}
    joined = await swarm.execute_async(graph(*nodes, synthesis="concatenate"))
    assert joined.output == '{"x": 1}\n\n{"y": 2}'


async def test_a_merge_too_large_for_the_model_goes_in_stages(swarm, sim, every_way):
    sim.brain = lambda request: {"id": "merge"}
    nodes = [node(f"n{n}", sim={"pad": 3000}) for n in range(5)]
    result = await swarm.execute_async(graph(*nodes, synthesis="llm_merge", prices=SMALL))
    *stages, last = sim.of("merge")
    assert len(stages) == 3 and max(len(call.prompt) for call in stages) < 8000
    assert all(sum(f"<n{n}>" in call.prompt for call in stages) == 1 for n in range(5))
    assert last.prompt.count("<merge> done") == 3 and result.output == "<merge> done"
    assert result.total_cost_usd == pytest.approx(sim.billed_usd)
