"""A real workflow's shape: 1,004 tasks of a genome alignment, recorded by WfCommons."""

import json

import pytest

from tests.support.graphs import DATA, node, statuses

RECORDED = DATA / "dags" / "bwa-chameleon-large-001.json"


@pytest.mark.slow
@pytest.mark.skipif(not RECORDED.exists(), reason="needs the public test data")
def test_each_task_runs_once_after_all_that_it_depends_on(app, sim):
    tasks = json.loads(RECORDED.read_text("utf-8"))["nodes"]
    name = app.graph([node(task["id"], task["depends_on"]) for task in tasks])
    run = app.json("run", name, "--concurrency", 64, "--budget", 10, seconds=300)
    assert list(statuses(run).values()) == ["completed"] * 1004
    assert len(sim.calls) == 1004
    calls = {call.id: call for call in sim.calls}
    for task in tasks:
        call = calls[task["id"]]
        prompt = call.prompt
        assert all(calls[id].end <= call.start and f"<{id}>" in prompt for id in task["depends_on"])
    assert run["cost_usd"] == pytest.approx(sim.billed_usd) and sim.peak_in_flight <= 64
