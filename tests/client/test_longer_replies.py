"""`resume --max-tokens` and `Swarm(limits=…)`, from each front."""

import asyncio
import sys

import pytest

from smythe_temporal import BadInput, Limit, Swarm
from tests.support.graphs import finish, gate, graph, node, waiting_at


def cut_off_once():
    return node("a", sim={"stop": ["max_tokens", "end_turn"]}, max_tokens=500)


def lengths(sim):
    return [call.request["max_tokens"] for call in sim.calls]


async def test_a_resume_lets_a_reply_that_was_cut_off_be_longer(swarm, sim, run_id):
    state = await finish(swarm, graph(cut_off_once()), id=run_id)
    assert "--max-tokens 1000" in state.error
    with pytest.raises(BadInput, match="max_tokens"):
        await swarm.resume_async(run_id, max_tokens=0)
    await swarm.resume_async(run_id, max_tokens=1000)
    assert lengths(sim) == [500, 1000]


async def test_a_run_that_is_open_cannot_take_a_new_length(swarm):
    handle = await swarm.start_async(graph(gate("ok")))
    await waiting_at(handle, "ok")
    with pytest.raises(BadInput, match="still open"):
        await swarm.resume_async(handle.id, max_tokens=1000)


@pytest.mark.slow
async def test_the_command_takes_the_length_that_the_error_names(swarm, sim, run_id):
    await finish(swarm, graph(cut_off_once()), id=run_id)
    command = [sys.executable, "-c", "from smythe_temporal.cli import main; main()"]
    process = await asyncio.create_subprocess_exec(*command, "resume", run_id, "--max-tokens=1000")
    assert (await process.wait(), lengths(sim)) == (0, [500, 1000])


def test_a_swarms_limits_are_checked_and_reach_its_models(home):
    assert Swarm(limits={"anthropic": {"rpm": 5}}).toolbox.models.limits == {
        "anthropic": Limit(rpm=5)
    }
    with pytest.raises(BadInput, match="rpm"):
        Swarm(limits={"anthropic": {"rpm": 0}})
