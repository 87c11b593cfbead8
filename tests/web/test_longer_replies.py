from tests.support.graphs import node
from tests.web.site import api


async def test_a_resume_can_let_replies_be_longer(site, worker, sim):
    id = await site.submit(node("a", sim={"stop": ["max_tokens", "end_turn"]}, max_tokens=500))
    await site.until(id, "failed")
    assert (await site.http.post(api(id, "resume"), json={"max_tokens": 0})).status_code == 422
    await site.http.post(api(id, "resume"), json={"max_tokens": 1000})
    await site.until(id, "completed")
    assert [call.request["max_tokens"] for call in sim.calls] == [500, 1000]
