import re

import pytest

from tests.support.batches import BatchSimulator
from tests.support.simulator import text_of


@pytest.fixture
def sim():
    """It knows a call by its question and its document, as in `ask-a doc-1`."""
    simulator = BatchSimulator()
    simulator.scripts = {}

    def brain(request):
        text = text_of([request.get("system"), request["messages"][0]])
        id = " ".join(sorted({*re.findall(r"\b(?:ask|doc)-\w+", text)}))
        return {"id": id, "sleep": 0.05, **simulator.scripts.get(id, {})}

    simulator.brain = brain
    yield simulator
    simulator.close()


@pytest.fixture
def swarm(swarm, sim, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{sim.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-5f1c0ffee")
    return swarm
