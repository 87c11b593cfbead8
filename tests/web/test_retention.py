import pytest

from tests.support.graphs import gate, node
from tests.web.site import api


@pytest.mark.slow
async def test_a_tenant_deletes_its_own_runs_and_still_sees_their_cost(site, worker, sim):
    id = await site.submit(node("a", memory=True), gate("ok", ["a"]))
    await site.until(id)
    stranger = await site.bearer(tenant=site.tenant + "x")
    assert (await site.http.delete(api(id))).status_code == 409
    await site.decide(id, "ok", "approve")
    await site.until(id, "completed")
    assert (await site.http.delete(api() + "?older_than=0s", headers=stranger)).json()["runs"] == []
    assert (await site.http.delete(api() + "?older_than=soon")).status_code == 422
    [run] = (await site.http.delete(api() + "?older_than=0s&dry_run=true")).json()["runs"]
    assert (run["id"], run["memories"]) == (id, 1)
    assert (await site.http.delete(api(id))).json()["runs"] == [run]
    assert (await site.http.get(api(id))).status_code == 404
    spent = [{"tenant": site.tenant, "cost_usd": pytest.approx(sim.billed_usd)}]
    assert (await site.http.get("/api/v1/spend")).json() == spent
    assert (await site.http.get("/api/v1/spend", headers=stranger)).json() == []
