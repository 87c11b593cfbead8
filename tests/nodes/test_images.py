from decimal import Decimal

import pytest

from smythe_temporal import BadInput, Swarm
from tests.providers.server import Server
from tests.providers.test_images import ENCODED, PICTURE, from_gemini, from_openai
from tests.support.graphs import finish, graph, node

DRAWS = {
    "openai:gpt-image-2.5-flare": (from_openai(), "0.005925"),
    "gemini:gemini-3.1-flash-image": (from_gemini(), "0.07"),
}


@pytest.fixture
def studio(home, monkeypatch):
    server = Server()
    for name in ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, server.url)
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "test-key")
    yield server
    server.close()


@pytest.mark.parametrize("model", DRAWS)
async def test_an_image_is_reserved_priced_stored_and_shown(studio, sim, model):
    studio.answer, least_usd = DRAWS[model]
    work = graph(
        {"id": "art", "output": "image", "model": model, "max_tokens": 8192}, node("judge", ["art"])
    )
    assert (await finish(Swarm(), work, max_budget_usd="0.2")).status == "over_budget"
    assert not studio.received
    result = await Swarm().execute_async(work, max_budget_usd=1)
    assert result.images == {"art": [PICTURE]}
    assert result.state.nodes[0].cost_usd >= Decimal(least_usd)
    assert sim.calls[0].request["messages"][0]["content"][0]["source"]["data"] == ENCODED


async def test_a_model_that_cannot_draw_is_refused_before_any_call(swarm, sim):
    with pytest.raises(BadInput, match="cannot make"):
        await swarm.execute_async(graph(node("brief"), node("art", ["brief"], output="image")))
    assert not sim.calls


@pytest.mark.slow
def test_result_writes_the_images_to_files(app):
    app.ok(
        "run", app.graph([{"id": "hero art", "output": "image"}]), "--id", "r", "--model", "offline"
    )
    app.ok("result", "r")
    assert (app.folder / "r-images/hero-art.png").read_bytes().startswith(b"\x89PNG")
