import re

import pytest

from tests.support.batches import CLAUDE, GPT, BatchSimulator
from tests.support.simulator import text_of


@pytest.fixture
def sim():
    """It knows a map's items by their text, as in `item 3`."""
    simulator = BatchSimulator()
    simulator.scripts = {}

    def brain(request):
        text = text_of(request["messages"][0])
        id = next(iter(re.findall(r"item \d+", text)), "?")
        return {"id": id, **simulator.scripts.get(id, {})}

    simulator.brain = brain
    yield simulator
    simulator.close()


@pytest.fixture
def openai(sim):
    return {"OPENAI_BASE_URL": f"{sim.url}/v1", "OPENAI_API_KEY": "sk-test-5f1c0ffee"}


@pytest.fixture
def swarm(swarm, openai, monkeypatch):
    for name, value in openai.items():
        monkeypatch.setenv(name, value)
    return swarm


@pytest.fixture(params=[CLAUDE, GPT], ids=["anthropic", "openai"])
def model(request):
    return request.param
